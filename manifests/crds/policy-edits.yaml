# The fields that can be edited, as in katib_api/validation/edits.py. Only a change to spec is
# looked at, so status writes, labels, finalizers and deletes always pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-experiment-edits
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        resources: [experiments]
        operations: [UPDATE]
  matchConditions:
    - name: spec-changes
      expression: dyn(object).?spec != dyn(oldObject).?spec
  variables:
    - name: old
      expression: dyn(oldObject).?spec.orValue({})
    - name: new
      expression: dyn(object.spec)
    - name: editable
      expression: >-
        ['parallelTrialCount', 'maxTrialCount', 'maxFailedTrialCount', 'resumePolicy',
         'activeDeadlineSeconds', 'suspend', 'stop']
    # The optional fields that have an effect. Any other key, such as a misspelt one, may go.
    - name: kept
      expression: >-
        ['parameters', 'metricsCollectorSpec', 'maxConsecutiveFailedTrialCount', 'allowDuplicates',
         'earlyStopping', 'nasConfig', 'initialTrials', 'warmStart', 'artifacts']
    - name: changed
      expression: >-
        variables.new.filter(key,
          !(key in variables.editable) && variables.old[?key] != variables.new[?key]) +
        variables.kept.filter(key, key in variables.old && !(key in variables.new))
  validations:
    - expression: size(variables.changed) == 0
      messageExpression: >-
        variables.changed.map(key, 'spec.' + key).join(', ') + ': cannot be changed. ' +
        'Undo the change, use a new name, or delete the Experiment first. ' +
        'Only these can be edited: ' + variables.editable.join(', ') + '.'
    - expression: >-
        variables.old.?stop.orValue(false) != true || variables.new.?stop.orValue(false) == true
      message: "spec.stop: cannot be taken back. Keep stop: true, or use a new name."
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-experiment-edits
spec:
  policyName: katib-experiment-edits
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-training-job-edits
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        # generated: resources: [$training_plurals]
        resources: [tfjobs, pytorchjobs, jaxjobs, xgboostjobs]
        operations: [UPDATE]
  matchConditions:
    - name: spec-changes
      expression: dyn(object).?spec != dyn(oldObject).?spec
  variables:
    - name: old
      expression: dyn(oldObject.spec)
    - name: new
      expression: dyn(object.spec)
    - name: key
      # generated: expression: $specs_key
      expression: >-
        {"TFJob": "tfReplicaSpecs",
         "PyTorchJob": "pytorchReplicaSpecs",
         "JAXJob": "jaxReplicaSpecs",
         "XGBoostJob": "xgbReplicaSpecs"}[request.kind.kind]
    - name: oldReplicas
      expression: variables.old[?variables.key].orValue({})
    - name: newReplicas
      expression: variables.new[variables.key]
    # Templates may change, and reach the pods made later: Kueue edits them as it admits a job.
    - name: changedReplicas
      expression: >-
        variables.oldReplicas.filter(key, !(key in variables.newReplicas)) +
        variables.newReplicas.filter(key, !(key in variables.oldReplicas) ||
          variables.oldReplicas[key].?restartPolicy != variables.newReplicas[key].?restartPolicy)
    - name: defaults
      # generated: expression: $training_defaults
      expression: >-
        {"successPolicy": dyn(""),
         "enableDynamicWorker": dyn(false),
         "nprocPerNode": dyn("auto"),
         "elasticPolicy": dyn(null)}
    - name: changed
      expression: >-
        variables.changedReplicas.map(key, 'spec.' + variables.key + '.' + key) +
        variables.defaults.map(key,
          variables.old[?key].orValue(variables.defaults[key]) !=
            variables.new[?key].orValue(variables.defaults[key]), 'spec.' + key) +
        (variables.old.?runPolicy.?managedBy == variables.new.?runPolicy.?managedBy ?
          [] : ['spec.runPolicy.managedBy'])
  validations:
    - expression: size(variables.changed) == 0
      messageExpression: >-
        variables.changed.join(', ') + ': cannot be changed. ' +
        'Undo the change, use a new name, or delete the job first. ' +
        'Only replicas, templates and runPolicy can be edited.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-training-job-edits
spec:
  policyName: katib-training-job-edits
  validationActions: [Deny]
