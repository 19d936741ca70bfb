#!/bin/bash
# Fits k3s into a namespace. It uses only the drop-in folders that k3s offers to any owner.
set -euo pipefail
manifests=$1 programs=$2 k3s=/var/lib/rancher/k3s

mkdir -p $k3s/agent/etc/{kubelet.conf.d,containerd/config-v3.toml.d} /opt/cni/bin
cat >$k3s/agent/etc/kubelet.conf.d/50-lab.conf <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
featureGates: {KubeletInUserNamespace: true}
END
cat >$k3s/agent/etc/containerd/config-v3.toml.d/lab.toml <<END
version = 3
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
  BinaryName = "/run/lab-runc"
END

# Cilium's pods would install a plugin. k3s comes with those that its stand-in uses.
ln -sf $k3s/data/current/bin/{loopback,bridge,host-local} "$programs/cilium-cni" /opt/cni/bin

if [[ -e /etc/systemd/system/k3s.service ]]; then
  mkdir -p $k3s/server/manifests/metrics-server
  cp -u "$manifests"/* $k3s/server/manifests
  # metrics-server is a stand-in, and an API that never answers would keep every namespace from being deleted.
  touch $k3s/server/manifests/metrics-server/metrics-apiservice.yaml.skip
fi
