"""The test cluster's first process: it starts Kubernetes, then waits to be killed.

`sandbox` runs it in fresh namespaces as `node.py STATE PROGRAMS [--no-node]`. It works in the
state folder, where each program also writes its log.
"""

import hashlib
import json
import os
import platform
import secrets
import subprocess
import sys
import time
from pathlib import Path

NODE_IP = "10.244.0.1"
POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_IP = "10.96.0.1"
ETCD = "http://127.0.0.1:2379"
PAUSE_IMAGE = "localhost/pause:test"
BUSYBOX_IMAGE = "localhost/busybox:test"

# The kubelet writes these unless they already hold its values, so it is shown copies that do.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def write(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def start(command_line):
    command = command_line.split()
    with Path(f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    write(f"{command[0]}.pid", str(process.pid))


def wait_for(command_line, seconds=180):
    deadline = time.monotonic() + seconds
    while subprocess.run(command_line.split(), capture_output=True).returncode:
        if time.monotonic() > deadline:
            logs = sorted(set(Path().glob("*.log")) - {Path("init.log")})
            subprocess.run(["tail", "--lines=15", *logs])
            sys.exit(f"Never succeeded: {command_line}")
        time.sleep(0.3)


def set_up_network():
    """Create an isolated bridge. Its MAC is fixed, or it would change with the pods."""
    # Or each pod's interface gets an address here, at which Chromium aborts all of its requests.
    if Path("/proc/sys/net/ipv6").exists():
        write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")  # Only in this namespace.
    shell(f"""
        hostname node
        ip link set lo up
        ip link add cni0 type bridge
        ip address add {NODE_IP}/16 dev cni0
        ip link set cni0 address 02:00:00:00:00:01 up
        ip route add default dev cni0
    """)


def write_credentials():
    names = [f"IP:{address}" for address in ("127.0.0.1", NODE_IP, API_SERVICE_IP)]
    names += ["DNS:kubernetes.default.svc", "DNS:kubernetes.default.svc.cluster.local"]
    shell(f"""
        openssl req -x509 -newkey rsa:2048 -nodes -days 30 -keyout tls.key -out tls.crt \
            -subj /CN=kubernetes -addext subjectAltName={",".join(names)} 2>openssl.log
    """)
    token = secrets.token_hex(16)
    write("tokens.csv", f"{token},admin,admin,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": f"{Path.cwd()}/tls.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
    }
    write("kubeconfig", kubeconfig)


def start_control_plane():
    start(f"etcd --data-dir etcd --listen-client-urls {ETCD} --advertise-client-urls {ETCD}")
    # Hardened clusters check who may set blockOwnerDeletion, so our RBAC is tested against that.
    start(f"""
        kube-apiserver --etcd-servers {ETCD} --advertise-address {NODE_IP}
        --tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv
        --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement
        --service-cluster-ip-range {SERVICE_RANGE} --allow-privileged
        --service-account-key-file tls.key --service-account-signing-key-file tls.key
        --service-account-issuer https://kubernetes.default.svc
        --kubelet-preferred-address-types InternalIP
    """)
    wait_for("kubectl get --raw /readyz")
    start("""
        kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0
        --root-ca-file tls.crt --service-account-private-key-file tls.key
        --flex-volume-plugin-dir flex
    """)
    wait_for("kubectl get serviceaccount default")


def protect_host():
    """Mount over the host paths that a node writes to, in this mount namespace only."""
    for name, value in KUBELET_SYSCTLS.items():
        write(f"sysctl/{name}", str(value))
        shell(f"mount --bind sysctl/{name} /proc/sys/{name}")
    shell("""
        umount /sys/fs/cgroup/unified 2>/dev/null || true
        for cgroup in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
            mount -o remount,bind,ro "$cgroup"
        done
        mkdir -p kubelet /var/lib/kubelet /var/lib/cni
        mount --bind kubelet /var/lib/kubelet
        for folder in /run /var/log /var/lib/cni; do mount -t tmpfs tmpfs "$folder"; done
        mount --make-rshared /
    """)


def start_containerd(programs):
    state = Path.cwd()
    write("runtime", '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n').chmod(0o755)
    routes = [{"dst": "0.0.0.0/0", "gw": NODE_IP}]
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": routes}
    bridge = {"type": "bridge", "bridge": "cni0", "hairpinMode": True, "ipam": addresses}
    write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    configuration = f"""
        version = 2
        root = "{state}/containerd"
        [plugins."io.containerd.internal.v1.opt"]
        path = "{state}/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "{programs}/lib/cni", conf_dir = "{state}/cni" }}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {{ BinaryName = "{state}/runtime" }}
    """
    write("containerd.toml", configuration)
    start("containerd --config containerd.toml")
    wait_for("ctr version")


def load_busybox(name, entrypoint):
    """Make an image of the machine's static busybox, as a Docker archive of one layer."""
    shell("""
        rm -rf busybox
        mkdir -p busybox/root/bin
        mkdir -m 1777 busybox/root/tmp
        cp "$(command -v busybox)" busybox/root/bin
        chroot busybox/root /bin/busybox --install -s /bin
        tar -C busybox/root -cf busybox/layer.tar .
    """)
    digest = hashlib.sha256(Path("busybox/layer.tar").read_bytes()).hexdigest()
    configuration = {
        "os": "linux",
        "architecture": "arm64" if platform.machine() == "aarch64" else "amd64",
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    write("busybox/config.json", configuration)
    manifest = {"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}
    write("busybox/manifest.json", [manifest])
    shell("""
        tar -C busybox -c manifest.json config.json layer.tar | ctr -n k8s.io images import -
    """)


def start_node():
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "volumePluginDir": f"{Path.cwd()}/flex",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [NODE_IP],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "maxPods": 250,
        # Nothing could pull an image again, so a full disk must evict and collect nothing.
        "evictionHard": {"nodefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
    write("kubelet.json", kubelet)
    dns = f""". {{
        bind {NODE_IP}
        kubernetes cluster.local {{
            kubeconfig kubeconfig test
        }}
    }}"""
    write("Corefile", dns)
    write("/proc/sys/net/ipv4/ip_forward", "1")  # Belongs to this network namespace.
    start("kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0")
    start(f"kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip {NODE_IP}")
    # The zeros stop kube-proxy from tuning the kernel.
    start("""
        kube-proxy --kubeconfig kubeconfig --oom-score-adj 0 --conntrack-max-per-core 0
        --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
    """)
    start("coredns -conf Corefile")
    wait_for("kubectl wait --for condition=Ready node/node --timeout 2s")


def main(state, programs, *flags):
    if os.getpid() != 1:
        sys.exit("This changes the network and the mounts, so it runs only in the sandbox.")
    os.chdir(state)
    set_up_network()
    write_credentials()
    start_control_plane()
    if "--no-node" not in flags:
        protect_host()
        start_containerd(programs)
        idle = "trap exit TERM; while :; do sleep 3600 & wait; done"
        load_busybox(PAUSE_IMAGE, ["sh", "-c", idle])
        load_busybox(BUSYBOX_IMAGE, [])
        start_node()
    write("ready", "")
    while True:
        os.wait()  # PID 1 reaps the orphans.


if __name__ == "__main__":
    main(*sys.argv[1:])
