# What density needs beyond role.yaml: to see that the node runs nobody else's pods, and how many it
# takes. It also lets bench name a node's taint, and print a RuntimeClass whole. docs/kubernetes.md
# says how to apply and bind it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandbox-bench-density
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
