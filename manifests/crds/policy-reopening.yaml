# Warns whoever edits an ended Experiment, or asks it to resume, that its resumePolicy makes this
# void. It refuses nothing. A stop is left out, as it kills the trials that outlast the end.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: katib-experiment-reopening
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        resources: [experiments]
        operations: [UPDATE]
  matchConditions:
    - name: has-ended
      expression: dyn(oldObject).?status.?completionTime.hasValue()
    - name: is-edited-or-resumed
      expression: >-
        dyn(object).?spec != dyn(oldObject).?spec ||
        dyn(object).metadata.?annotations[?'katib.kubeflow.org/resume'].orValue('') !=
          dyn(oldObject).metadata.?annotations[?'katib.kubeflow.org/resume'].orValue('')
  validations:
    - expression: >-
        dyn(object).?spec.?stop.orValue(false) == true ||
        !(dyn(object).?spec.?resumePolicy.orValue('').lowerAscii() in ['', 'never'])
      message: >-
        The Experiment has ended and its resumePolicy is Never, so this starts no trial.
        Set resumePolicy: LongRunning to go on from the trials it has.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: katib-experiment-reopening
spec:
  policyName: katib-experiment-reopening
  validationActions: [Warn]
