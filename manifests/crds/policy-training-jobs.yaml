# Mistakes in a new training job that the CRD's schema cannot see. The controller checks the rest.
# Each variable is a list of sentences, so that a single validation reports them all.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-training-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        # generated: resources: [$training_plurals]
        resources: [tfjobs, pytorchjobs, jaxjobs, xgboostjobs]
        operations: [CREATE]
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: key
      # generated: expression: $specs_key
      expression: >-
        {"TFJob": "tfReplicaSpecs",
         "PyTorchJob": "pytorchReplicaSpecs",
         "JAXJob": "jaxReplicaSpecs",
         "XGBoostJob": "xgbReplicaSpecs"}[request.kind.kind]
    - name: knownTypes
      # generated: expression: $replica_types
      expression: >-
        {"TFJob": ["Chief", "Master", "PS", "Worker", "Evaluator"],
         "PyTorchJob": ["Master", "Worker"],
         "JAXJob": ["Worker"],
         "XGBoostJob": ["Master", "Worker"]}[request.kind.kind]
    - name: decidingTypes
      # generated: expression: $deciding_types
      expression: >-
        {"TFJob": ["Chief", "Master", "Worker"],
         "PyTorchJob": ["Master", "Worker"],
         "JAXJob": ["Worker"],
         "XGBoostJob": ["Master"]}[request.kind.kind]
    - name: main
      # generated: expression: $container_name
      expression: >-
        {"TFJob": "tensorflow",
         "PyTorchJob": "pytorch",
         "JAXJob": "jax",
         "XGBoostJob": "xgboost"}[request.kind.kind]
    - name: field
      expression: "'spec.' + variables.key"
    - name: replicas
      expression: variables.spec[variables.key]
    - name: types
      expression: variables.replicas.map(key, key.lowerAscii())
    - name: pods
      expression: >-
        variables.replicas.map(key, dyn({
          'field': dyn(variables.field + '.' + key + '.template.spec.containers'),
          'containers': variables.replicas[key].template.?spec.?containers.orValue([])
        }))
    - name: nameProblems
      expression: >-
        size(object.metadata.name) <= 63 ? [] : ['metadata.name: is too long. Shorten it to 63.']
    - name: replicaProblems
      expression: >-
        variables.replicas.map(key,
          !variables.knownTypes.exists(name, name.lowerAscii() == key.lowerAscii()),
          variables.field + '.' + key + ': is not a replica type. ' +
          'Use one of: ' + variables.knownTypes.join(', ') + '.') +
        ('Chief' in variables.knownTypes &&
          'chief' in variables.types && 'master' in variables.types ?
          [variables.field + ': has both a Chief and a Master. Keep the Chief.'] : []) +
        (variables.decidingTypes.exists(name, name.lowerAscii() in variables.types) ? [] :
          [variables.field + ': has no replica that can make it succeed. ' +
           'Add a ' + variables.decidingTypes[size(variables.decidingTypes) - 1] + '.'])
    - name: containerProblems
      expression: >-
        variables.pods.map(pod, size(pod.containers) == 0,
          pod.field + ': is missing. Add a container named ' + variables.main + '.') +
        variables.pods.map(pod,
          size(pod.containers.filter(c, c.?name.orValue('') != 'katib-hold')) > 1 &&
            !pod.containers.exists(c, c.?name.orValue('') == variables.main),
          pod.field + ': it is not known which one trains. ' +
          'Name the main container ' + variables.main + '.') +
        variables.pods.map(pod,
          !pod.containers.all(c,
            string(c.?name.orValue('')).matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')),
          pod.field + ': a name is not valid. Use lower-case letters, digits and dashes; ' +
          'name the main container ' + variables.main + '.') +
        variables.pods.map(pod, pod.containers.exists(c, c.?image.orValue('') == ''),
          pod.field + ': a container has no image. Add one.')
    - name: managerProblems
      expression: >-
        variables.spec.?runPolicy.?managedBy.orValue(null) == null ||
        variables.spec.runPolicy.managedBy in
          ['', 'kubeflow.org/training-operator', 'kueue.x-k8s.io/multikueue'] ? [] :
          ['spec.runPolicy.managedBy: is not known. Remove it, or use kueue.x-k8s.io/multikueue.']
    - name: elasticProblems
      expression: >-
        request.kind.kind != 'PyTorchJob' || variables.spec.?elasticPolicy.orValue(null) == null ||
        'worker' in variables.types ? [] :
          ['spec.elasticPolicy: needs workers. Add a Worker, or remove it.']
    - name: problems
      expression: >-
        variables.nameProblems + variables.replicaProblems + variables.containerProblems +
        variables.managerProblems + variables.elasticProblems
  validations:
    - expression: size(variables.problems) == 0
      messageExpression: variables.problems.join(' ')
      message: The job has mistakes. Run `katib validate` on the file to list them.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-training-jobs
spec:
  policyName: katib-training-jobs
  validationActions: [Deny]
