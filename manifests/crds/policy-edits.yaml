# The edits that an Experiment cannot take, as in katib_api/validation/edits.py. The controller
# refuses those that cannot be seen here. Only a change to spec is looked at, so status writes,
# labels, finalizers and deletes always pass.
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
    # Undoing an edit that the controller has refused would look like a forbidden one.
    - name: stored-spec-is-accepted
      expression: >-
        !dyn(oldObject).?status.?refusedEdit.hasValue()
  variables:
    - name: old
      expression: dyn(oldObject).?spec.orValue({})
    - name: new
      expression: dyn(object.spec)
    - name: number
      expression: r'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$'
    # Each of these is a pair: before the edit, and after it.
    - name: specs
      expression: "[variables.old, variables.new]"
    - name: objectives
      expression: variables.specs.map(spec, spec.?objective.orValue({}))
    - name: templates
      expression: variables.specs.map(spec, spec.?trialTemplate.orValue({}))
    - name: parameters
      expression: variables.specs.map(spec, spec.?parameters.orValue([]))
    - name: names
      expression: variables.parameters.map(listed, listed.map(p, string(p.name)))
    - name: algorithms
      expression: >-
        variables.specs.map(spec, string(spec.?algorithm.?algorithmName.orValue('')).lowerAscii()
          .replace('-', '').replace('_', '').replace('populationbasedtraining', 'pbt'))
    - name: directions
      expression: >-
        variables.objectives.map(o, string(o.?type.orValue('')).lowerAscii().startsWith('min'))
    - name: functions
      expression: >-
        ['code', 'digest'].map(kind, [oldObject, object].map(version,
          dyn(version).metadata.?annotations[?('katib.kubeflow.org/function-' + kind)].orValue('')))
    # Longer lists of parameters would cost too much to compare.
    - name: isShort
      expression: variables.names.all(names, size(names) <= 100)
    - name: added
      expression: >-
        !variables.isShort ? [] :
          variables.parameters[1].filter(p, !(string(p.name) in variables.names[0]))
    # Placeholders come with added parameters, and a function's archive describes the space.
    - name: mayChangeJob
      expression: >-
        size(variables.names[1]) > size(variables.names[0]) ||
        variables.functions.exists(pair, pair[0] != '' && pair[0] == pair[1])
    - name: changed
      expression: >-
        ['metricsCollectorSpec', 'nasConfig', 'artifacts'].filter(key,
          variables.old[?key] != variables.new[?key]) +
        (variables.directions[0] == variables.directions[1] ? [] : ['objective.type']) +
        ['objectiveMetricName', 'additionalObjectives', 'constraints'].map(key,
          variables.objectives[0][?key].orValue([]) != variables.objectives[1][?key].orValue([]),
          'objective.' + key) +
        ([variables.objectives.map(o, o.?noisy.orValue(false) == true)]
          .map(pair, pair[0] && !pair[1], 'objective.noisy')) +
        ([variables.objectives.map(o, o.?metricStrategies.orValue([]).map(s,
            s.name == o.objectiveMetricName, string(s.value).lowerAscii()))]
          .map(pair, pair[0] != pair[1], 'objective.metricStrategies')) +
        (variables.algorithms[0] != variables.algorithms[1] &&
          variables.algorithms.exists(name, name in ['hyperband', 'pbt']) ?
          ['algorithm.algorithmName'] : []) +
        (variables.mayChangeJob ? ['configMap'] : ['configMap', 'trialSpec']).map(key,
          variables.templates[0][?key] != variables.templates[1][?key], 'trialTemplate.' + key) +
        ([variables.templates.map(t, t.?configFiles.orValue([]).map(f, f.path))]
          .map(pair, !variables.mayChangeJob && pair[0] != pair[1], 'trialTemplate.configFiles')) +
        (variables.functions[0][0] != variables.functions[0][1] &&
          variables.functions[0][0] != '' ? ['trialTemplate (the function)'] : [])
    - name: problems
      expression: >-
        variables.changed.map(key, 'spec.' + key + ': cannot be changed.') +
        (!variables.isShort ? [] : variables.names[0].map(name, !(name in variables.names[1]),
          'spec.parameters: ' + name + ' cannot be removed or renamed.')) +
        variables.added.map(p, p.?default.orValue(null) == null,
          'spec.parameters: ' + string(p.name) + ' is new, and needs a default: the value that ' +
          'earlier trials had.') +
        (!variables.isShort ? [] : variables.parameters[0].map(p,
          p.?default.orValue(null) != null && variables.parameters[1].exists(q,
            q.name == p.name && (q.?default.orValue(null) == null ||
              ([string(p.default), string(q.default)].all(text, text.matches(variables.number)) ?
                double(string(p.default)) != double(string(q.default)) :
                string(p.default) != string(q.default)))),
          'spec.parameters: the default of ' + string(p.name) + ' cannot be changed.'))
    - name: takesWarmStart
      expression: >-
        variables.algorithms[1] in ['auto', 'tpe', 'multivariatetpe', 'bayesianoptimization', 'nsga2']
    - name: successor
      expression: >-
        '{"metadata":{"name":"' + object.metadata.name.find('^.{0,58}[^.-]') + '-' +
        string(object.metadata.generation) + '"},"spec":{"warmStart":{"experiments":["' +
        object.metadata.name + '"]}' + (variables.takesWarmStart ? '' :
          ',"algorithm":{"algorithmName":"auto","algorithmSettings":null}') + '}}'
  validations:
    - expression: size(variables.problems) == 0
      messageExpression: >-
        variables.problems.join(' ') + ' Results from before and after could not be compared. ' +
        'To start a new Experiment warm from this one' +
        (variables.takesWarmStart ? '' : ', under auto') + ', with your edited file as FILE: ' +
        "kubectl patch --local -f FILE --type merge -o json -p '" + variables.successor +
        "' | kubectl -n " + object.metadata.namespace + ' create -f -'
      message: Results from before and after this edit could not be compared. Use a new name.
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
