# The controller creates a trial's job with its own rights. So that it lends them to nobody, the
# author of an Experiment or a Trial must be allowed to create that job too. A template in a
# ConfigMap takes the right to create pods. Where the job's kind cannot be told for another reason,
# the author must be allowed to create anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-trial-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        resources: [experiments, trials]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || dyn(object).?spec != dyn(oldObject).?spec
  variables:
    - name: template
      expression: >-
        request.resource.resource == 'trials' ?
          dyn({'trialSpec': dyn(object).spec.?runSpec.orValue(null)}) :
          dyn(object).spec.?trialTemplate.orValue({})
    - name: sources
      expression: >-
        ['trialSpec', 'goTemplate', 'configMap'].filter(key,
          variables.template[?key].orValue(null) != null)
    # The job, unless a placeholder could change its kind.
    - name: plainJobs
      expression: >-
        variables.sources != ['trialSpec'] ? [] : [variables.template.trialSpec].filter(job,
          string(job.?kind.orValue('')).matches('^[A-Za-z][A-Za-z0-9]*$') &&
          string(job.?apiVersion.orValue('')).matches('^([a-z0-9.-]+/)?[a-z0-9]+$') &&
          !job.exists(key, key.contains('${')))
    # A policy cannot look up a plural, so it is formed by the regular rules of English. For an
    # irregular kind that names no resource, and the author is refused unless a role grants it too.
    - name: writtenResources
      expression: >-
        variables.plainJobs.map(job, {
          'group': job.apiVersion.contains('/') ? job.apiVersion.split('/')[0] : '',
          'resource': [job.kind.lowerAscii()].map(kind,
            kind.matches('(s|x|z|ch|sh)$') ? kind + 'es' :
            kind.matches('[^aeiou]y$') ? kind.substring(0, size(kind) - 1) + 'ies' : kind + 's')[0]
        })
    # The controller runs a Go template only if it gives one of these kinds, and this same pattern
    # finds that kind in its text (katib_api/conversion/_raw_template.py).
    - name: goTemplateResources
      expression: >-
        variables.sources != ['goTemplate'] ? [] : [
          {'kind': 'Job', 'group': 'batch', 'resource': 'jobs'},
          {'kind': 'TFJob', 'group': 'kubeflow.org', 'resource': 'tfjobs'},
          {'kind': 'PyTorchJob', 'group': 'kubeflow.org', 'resource': 'pytorchjobs'}
        ].filter(job, string(variables.template.goTemplate.?rawTemplate.orValue(''))
          .matches(r'''kind["']? *: *["']?''' + job.kind + r'\b'))
    # Nothing here can read a ConfigMap, but every kind of job comes down to pods.
    - name: stored
      expression: >-
        variables.sources == ['configMap'] ? [variables.template.configMap] :
        variables.sources == ['goTemplate'] &&
          variables.template.goTemplate.?rawTemplate.orValue(null) == null ?
          [variables.template.goTemplate.?templateSpec.orValue({})] : []
    - name: resources
      expression: >-
        dyn(variables.writtenResources) + dyn(variables.goTemplateResources) +
        dyn(variables.stored.map(source, {'group': '', 'resource': 'pods'}))
  validations:
    - expression: >-
        variables.resources.all(job, authorizer.group(job.group).resource(job.resource)
          .namespace(request.namespace).check('create').allowed())
      messageExpression: >-
        'Its trials would create ' +
        variables.resources.map(job, string(job.resource)).join(' and ') + ' in namespace ' +
        request.namespace + ', which ' + request.userInfo.username + ' may not do. ' +
        'Ask for that permission.'
      reason: Forbidden
    # A template shows in its Trials. Those outside the namespace are shared on purpose.
    - expression: >-
        size(variables.stored) == 0 ||
        authorizer.group('').resource('configmaps').namespace(request.namespace).check('get').allowed()
      message: >-
        Its template is in a ConfigMap, and you may not read those of this namespace. Ask for that
        permission, or write the job in the object itself.
      reason: Forbidden
    # So do the trials that a warm start imports.
    - expression: >-
        dyn(object).?spec.?warmStart.?imports.orValue([]) == [] ||
        authorizer.group('').resource('configmaps').namespace(request.namespace).check('get').allowed()
      message: >-
        Its warm start imports ConfigMaps, and you may not read those of this namespace. Ask for
        that permission.
      reason: Forbidden
    - expression: >-
        size(variables.resources) > 0 ||
        authorizer.group('*').resource('*').namespace(request.namespace).check('create').allowed()
      message: >-
        It cannot be told which kind of job its trials would create, or whether you may create it.
        Write the job in the object itself, with no placeholder in its apiVersion and kind.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-trial-jobs
spec:
  policyName: katib-trial-jobs
  validationActions: [Deny]
