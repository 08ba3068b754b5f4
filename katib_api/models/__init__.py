"""The resources, as pydantic models. `make generate` writes the CRDs and the reference from them.

experiment, trial, suggestion   those resources; `tuning` has the fields that they share
tfjob, pytorchjob, ...          the training jobs; `training` has the fields that they share
base, values                    the base classes, and the types of single values
kinds, labels, names            API kinds, label keys, and the names of child objects
conditional                     which parameters are active
job_fields                      reads and normalises the untyped parts of a job
schema, lenient                 a model's JSON Schema; parsing past malformed fields
problems                        errors and warnings about an object's fields
"""
