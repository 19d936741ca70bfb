# Written by `coldstart secrets`: every *.sops.yaml in this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
