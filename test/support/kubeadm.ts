import { type Host, hub } from '../../scripts/src/lab/host';

export const NEWER = '1.34.3';

/** As kubeadm's users write it. The images are preloaded, and the checks before a start would ask about the machine's kernel. */
export const kubeadmFile = (endpoint: Host, newerPrograms: string) => `
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{ token: abcdef.0123456789abcdef }]
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  imagePullPolicy: Never
skipPhases: [preflight, addon]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
controlPlaneEndpoint: ${endpoint.fqdn}:6443
apiServer:
  extraArgs: [{ name: shutdown-delay-duration, value: 3s }]
etcd:
  local: { imageTag: 3.5.21-0 }
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDNS: [${hub.address}]
maxPods: 42
syncFrequency: 4s
fileCheckFrequency: 4s
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: { maxPerCore: 0 }
---
apiVersion: beachhead.io/v1
kind: BeachheadConfiguration
recoverAfter: 3s
backup: { every: 0 }
install: ln -sf ${newerPrograms}/$PACKAGE /usr/local/bin/
`;

/** HAProxy's configuration. */
export const balancerFor = (managers) => `
defaults
  timeout connect 500ms
  timeout client 1h
  timeout server 1h
  retries 3
  option redispatch 1
listen api
  bind :6443
  option httpchk GET /readyz
  default-server check check-ssl verify none inter 500ms fall 2 rise 2 on-marked-down shutdown-sessions
${managers.map(({ name, address }) => `  server ${name} ${address}:6443`).join('\n')}
`;
