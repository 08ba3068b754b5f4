# Mistakes that the CRD's schema cannot see, in a new Experiment or in one whose parameters are
# edited. The controller checks the rest.
# The API server shows only one failed validation, so each variable is a list of sentences, and a
# single validation reports them all.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-experiments
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        resources: [experiments]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: parameters-are-new
      expression: >-
        oldObject == null || dyn(object).?spec.?parameters != dyn(oldObject).?spec.?parameters
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: number
      expression: >-
        r'^\s*[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?\s*$'
    # Each parameter in one form, whatever was quoted or left out. Katib's SDK puts a categorical
    # parameter's list in `distribution`.
    - name: parameters
      expression: >-
        variables.spec.?parameters.orValue([]).map(p, dyn({
          'name': string(p.name),
          'field': 'spec.parameters[name=' + string(p.name) + '].feasibleSpace',
          'form': p.parameterType.lowerAscii() in ['discrete', 'categorical'] ? 'list' : 'range',
          'list': !(p.feasibleSpace.?list.orValue(null) in [dyn(null), dyn([])]) ? 'set' :
            p.parameterType == 'categorical' &&
              type(p.feasibleSpace.?distribution.orValue(null)) == list &&
              size(p.feasibleSpace.distribution) > 0 ? 'in distribution' : '',
          'min': [p.feasibleSpace.?min.orValue(null)].map(v, v == null ? '' : string(v).trim())[0],
          'max': [p.feasibleSpace.?max.orValue(null)].map(v, v == null ? '' : string(v).trim())[0],
          'step': [p.feasibleSpace.?step.orValue(null)].map(v, v == null ? '' : string(v).trim())[0],
          'distribution': [p.feasibleSpace.?distribution.orValue(null)].map(v, v == null ? '' :
            type(v) == list && p.parameterType == 'categorical' ? '' :
            type(v) == list && size(v) != 1 ? 'not one' :
            string(type(v) == list ? v[0] : v).lowerAscii()
              .replace('-', '').replace('_', '').replace(' ', ''))[0]
        }))
    - name: ranges
      expression: >-
        variables.parameters.filter(p,
          p.form == 'range' && p.min.matches(variables.number) && p.max.matches(variables.number))
    - name: nameProblems
      expression: >-
        size(object.metadata.name) <= 63 ? [] : ['metadata.name: is too long. Shorten it to 63.']
    - name: missingProblems
      expression: >-
        (size(variables.parameters) > 0 || has(variables.spec.nasConfig) ? [] :
          ['spec.parameters: is missing. List the parameters to search.']) +
        (['trialSpec', 'configMap', 'goTemplate'].exists(key,
          key in variables.spec.trialTemplate) ? [] :
          ['spec.trialTemplate.trialSpec: is missing. Write the job that each trial runs.'])
    - name: parameterNameProblems
      expression: >-
        variables.spec.?parameters.orValue([]).map(p, type(p.name) == bool,
          'spec.parameters: a name such as y or n is read as ' + string(p.name) +
          '. Put it in quotes, here and in trialParameters.') +
        (size(variables.parameters) > 100 ? [] : variables.parameters.map(p,
          !variables.parameters.exists_one(other, other.name == p.name),
          'spec.parameters: ' + p.name + ' is not the name of just one parameter. Rename it.'))
    - name: formProblems
      expression: >-
        variables.parameters.map(p,
          p.form == 'list' && (p.list == '' || p.min + p.max + p.step != ''),
          p.field + ': does not suit its parameterType. Give a list, and no min, max or step.') +
        variables.parameters.map(p,
          p.form == 'range' &&
            (p.list != '' || !p.min.matches(variables.number) || !p.max.matches(variables.number)),
          p.field + ': does not suit its parameterType. Give numbers as min and max, and no list.') +
        variables.parameters.map(p,
          !(p.distribution in ['', 'unknown', 'uniform', 'loguniform', 'normal', 'lognormal']),
          p.field + '.distribution: is not known. Use uniform, logUniform, normal or logNormal.')
    - name: rangeProblems
      expression: >-
        variables.ranges.map(p, double(p.min) > double(p.max),
          p.field + '.min: ' + p.min + ' is above max, ' + p.max + '. Swap the two.') +
        variables.ranges.map(p, p.distribution.startsWith('log') && double(p.min) <= 0.0,
          p.field + '.min: a log scale cannot start at ' + p.min + '. Use a min above 0.') +
        variables.ranges.map(p,
          p.step != '' && !(p.step.matches(variables.number) && double(p.step) > 0.0),
          p.field + '.step: ' + p.step + ' is not a number above 0. Use a positive step.')
    - name: trainingKinds
      # generated: expression: $training_names
      expression: >-
        ["TFJob", "PyTorchJob", "JAXJob", "XGBoostJob"]
    - name: jobProblems
      expression: >-
        [variables.spec.trialTemplate.?trialSpec.orValue({})].map(job,
          job.?kind.orValue('') in variables.trainingKinds &&
            !string(job.?apiVersion.orValue('')).startsWith('kubeflow.org/'),
          'spec.trialTemplate.trialSpec.apiVersion: does not suit a ' + job.kind + '. ' +
          'Write kubeflow.org/v1.')
    - name: problems
      expression: >-
        variables.nameProblems + variables.missingProblems + variables.parameterNameProblems +
        variables.formProblems + variables.rangeProblems + variables.jobProblems
  validations:
    - expression: size(variables.problems) == 0
      messageExpression: variables.problems.join(' ')
      message: The Experiment has mistakes. Run `katib validate` on the file to list them.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-experiments
spec:
  policyName: katib-experiments
  validationActions: [Deny]
