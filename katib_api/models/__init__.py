"""The resources, as pydantic models. `make generate` writes the CRDs and the reference from them.

experiment, trial, suggestion   those resources; `tuning` has the fields that they share
config_files, baseline          parts of an Experiment
tfjob, pytorchjob, ...          the training jobs; `training` has the fields that they share
repeats                         the repeats of a noisy objective, and what they estimate
study                           tells an Experiment that is a Study
base, values                    the base classes, and the types of single values
kinds, labels, names            API kinds, label keys, and the names of child objects
conditional, declared           which parameters are active; those of an invalid Experiment
tuned_function                  what an Experiment records of the Python function that it calls
literals                        Python values as a parameter's text, and back
job_fields                      reads and normalises the untyped parts of a job
schema, lenient                 a model's JSON Schema; parsing past malformed fields
problems, option_names          errors and warnings about an object's fields, and their wording
"""
