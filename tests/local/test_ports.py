from katib_controller.local.ports import Ports


def test_a_batch_job_that_names_its_own_master_gets_one_loopback_port():
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}
    pod = {"metadata": {"namespace": "default", "uid": "p", "ownerReferences": [job]}}
    ports, given = Ports(), {"PET_MASTER_ADDR": "j-0.workers", "COORDINATOR_ADDRESS": "mine"}

    first, second = ports.localise(pod, given), ports.localise(pod, given)

    assert first == second
    assert (first["PET_MASTER_ADDR"], first["COORDINATOR_ADDRESS"]) == ("127.0.0.1", "mine")
    assert first["PET_MASTER_PORT"].isdecimal()
