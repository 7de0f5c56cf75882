"""A fake kubelet and cluster DNS, started by with-kubernetes.

It runs the first container of each pod as a local process with a unique loopback address, and
maps the DNS names of each service to its pod in the namespace's hosts file. A Secret volume is a
directory in the pod's home, which replaces its mount path in the arguments and variables.
"""

import base64
import contextlib
import ipaddress
import itertools
import os
import re
import signal
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path

import kr8s
from kr8s.objects import Secret

STATE_DIRECTORY = Path(sys.argv[1])
POD_ADDRESSES = (str(ipaddress.ip_address("127.1.0.1") + offset) for offset in itertools.count())
RESTART_BACKOFF_SECONDS = 10


class Container:
    """The local process of the first container of `pod`.

    Raises kr8s.NotFoundError while a Secret that the pod mounts does not exist.
    """

    def __init__(self, pod):
        self.spec = pod["spec"]["containers"][0]
        self.restart_policy = pod["spec"]["restartPolicy"]
        self.home_directory = STATE_DIRECTORY / "pods" / pod["metadata"]["name"]
        self.home_directory.mkdir(exist_ok=True)
        self.directory_by_mount_path = self.write_secret_volumes(pod)
        self.ip_address = next(POD_ADDRESSES)
        self.restart_count = 0
        self.reported_status = None
        self.start_process()

    def write_secret_volumes(self, pod):
        """Write the files of each mounted Secret, and return their directories by mount path."""
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        directories = {}
        for mount in self.spec.get("volumeMounts", []):
            if source := volumes[mount["name"]].get("secret"):
                secret = Secret(source["secretName"], namespace=pod["metadata"]["namespace"])
                secret.refresh()
                directory = directories[mount["mountPath"]] = self.home_directory / mount["name"]
                directory.mkdir(exist_ok=True)
                for name, content in secret.raw["data"].items():
                    (directory / name).write_bytes(base64.b64decode(content))
        return directories

    def resolve_mount_paths(self, text):
        for mount_path, directory in self.directory_by_mount_path.items():
            text = text.replace(mount_path, str(directory))
        return text

    def start_process(self):
        variables = {
            entry["name"]: self.resolve_mount_paths(entry.get("value", ""))
            for entry in self.spec.get("env", [])
        }

        def expand_argument(argument):
            argument = re.sub(
                r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), argument
            )
            return self.resolve_mount_paths(argument).replace("0.0.0.0", self.ip_address)

        command = [*map(expand_argument, self.spec.get("command", []) + self.spec.get("args", []))]
        # All pods use one network namespace, so each scheduler binds its HTTP port to its address.
        if command[:2] == ["dask", "scheduler"] and "--dashboard-address" not in command:
            command += ["--dashboard-address", f"{self.ip_address}:8787"]
        # As in a container image, only the installed programs are inherited from the caller.
        environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.home_directory),
            "TMPDIR": str(self.home_directory),
            **variables,
        }
        self.start_time, self.is_ready = time.monotonic(), False
        with open(f"{self.home_directory}.log", "ab") as log_file:
            # With env(1), a missing program produces exit status 127 and a log line.
            self.process = subprocess.Popen(
                ["env", *command],
                env=environment,
                cwd=self.home_directory,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
            )

    def kill_process(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def probe_readiness(self):
        """Return whether the port of the readiness probe, if any, accepts a TCP connection."""
        probe = self.spec.get("readinessProbe", {})
        port = (probe.get("httpGet") or probe.get("tcpSocket") or {}).get("port")
        if port is None:
            return True
        port_by_name = {
            entry.get("name"): entry["containerPort"] for entry in self.spec.get("ports", [])
        }
        with socket.socket() as probe_socket:
            return probe_socket.connect_ex((self.ip_address, port_by_name.get(port, port))) == 0

    def update_status(self):
        """Restart the process if the restart policy requires it, and return the pod status."""
        exit_code = self.process.poll()
        phase, state = "Running", {"running": {}}
        self.is_ready = exit_code is None and (self.is_ready or self.probe_readiness())
        if exit_code is not None:
            self.kill_process()
            if self.restart_policy == "Never" or (
                self.restart_policy == "OnFailure" and exit_code == 0
            ):
                phase = "Failed" if exit_code else "Succeeded"
                reported_code = exit_code if exit_code >= 0 else 128 - exit_code
                state = {"terminated": {"exitCode": reported_code}}
            elif time.monotonic() - self.start_time < RESTART_BACKOFF_SECONDS:
                state = {"waiting": {"reason": "CrashLoopBackOff"}}
            else:
                self.restart_count += 1
                self.start_process()
        conditions = [
            {"type": condition_type, "status": str(self.is_ready)}
            for condition_type in ("Ready", "ContainersReady")
        ]
        container_status = {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": self.is_ready,
            "restartCount": self.restart_count,
            "state": state,
        }
        return {
            "phase": phase,
            "podIP": self.ip_address,
            "conditions": conditions,
            "containerStatuses": [container_status],
        }


def reconcile_pods(containers):
    """Update `containers` (by pod UID), the hosts file and each pod's status from the API."""
    pods = {pod.metadata.uid: pod for pod in kr8s.get("pods", namespace=kr8s.ALL)}
    for uid in containers.keys() - pods.keys():
        containers.pop(uid).kill_process()
    for uid in pods.keys() - containers.keys():
        try:
            containers[uid] = Container(pods[uid].raw.to_dict())
        except kr8s.NotFoundError:
            del pods[uid]  # It remains pending.

    hosts = "127.0.0.1 localhost\n"
    for service in kr8s.get("services", namespace=kr8s.ALL):
        selector = service.spec.get("selector", {}).items()
        name = f"{service.name}.{service.namespace}"
        for uid, pod in pods.items():
            if selector and pod.namespace == service.namespace and selector <= pod.labels.items():
                address = containers[uid].ip_address
                hosts += f"{address} {service.name} {name} {name}.svc {name}.svc.cluster.local\n"
    # The file is bind-mounted, so it must be rewritten in place and never be empty.
    with open(STATE_DIRECTORY / "hosts", "r+") as file:
        file.write(hosts)
        file.truncate()

    for uid, container in containers.items():
        status = container.update_status()
        if status != container.reported_status:
            with contextlib.suppress(kr8s.NotFoundError):
                pods[uid].patch({"status": status}, subresource="status")
            container.reported_status = status


if __name__ == "__main__":
    (STATE_DIRECTORY / "pods").mkdir()
    containers_by_uid = {}
    while True:
        try:
            reconcile_pods(containers_by_uid)
        except Exception:
            traceback.print_exc()
        time.sleep(0.5)
