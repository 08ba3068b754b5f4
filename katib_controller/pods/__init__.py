"""What the reconcilers add to pods, and how they create, explain and end them.

collector_injection  adds the launcher and the sidecar, with container_resources
creation             creates any child object, or says what stands in the way
diagnosis            explains why a pod waits or has failed
removal              deletes or stops pods
"""
