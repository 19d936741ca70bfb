replicaCount: 1
config: {oidc: {externalSecret: {enabled: false, name: ""}}}
clusterRoleBinding: {create: true, clusterRoleName: cluster-admin}
service: {port: 80}
