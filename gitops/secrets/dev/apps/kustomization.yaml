# Written by `coldstart secrets`: the files that the stack's apps need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
