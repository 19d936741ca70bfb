package catalog

import "maps"

// The parts of Kubernetes's own API that the catalog writes. The real types
// would add a few hundred thousand lines to every pulumi preview.

type labels map[string]string

func (l labels) with(more labels) labels {
	all := labels{}
	maps.Copy(all, l)
	maps.Copy(all, more)
	return all
}

// object is one manifest. Spec is one of the types in this package.
type object struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       any      `yaml:"spec,omitempty"`
}

type metadata struct {
	Name        string `yaml:"name,omitempty"`
	Namespace   string `yaml:"namespace,omitempty"`
	Labels      labels `yaml:"labels,omitempty"`
	Annotations labels `yaml:"annotations,omitempty"`
}

func (a *app) object(apiVersion, kind, name string, spec any) object {
	return object{apiVersion, kind, metadata{Name: name, Namespace: a.Name}, spec}
}

// kept stops Flux from deleting o when it leaves a tier.
func (o object) kept() object {
	o.Metadata.Annotations = o.Metadata.Annotations.with(labels{pruneAnnotation: "disabled"})
	return o
}

// reference points at another object, or at a part of one. Each use sets the fields that its API has.
type reference struct {
	Kind        string `yaml:"kind,omitempty"`
	Name        string `yaml:"name"`
	Namespace   string `yaml:"namespace,omitempty"`
	SectionName string `yaml:"sectionName,omitempty"`
	Key         string `yaml:"key,omitempty"`
	Port        int    `yaml:"port,omitempty"`
}

type labelSelector struct {
	MatchLabels labels `yaml:"matchLabels,omitempty"`
}

type deploymentSpec struct {
	Replicas int           `yaml:"replicas"`
	Strategy strategy      `yaml:"strategy"`
	Selector labelSelector `yaml:"selector"`
	Template podTemplate   `yaml:"template"`
}

type strategy struct {
	Type          string         `yaml:"type"`
	RollingUpdate *rollingUpdate `yaml:"rollingUpdate,omitempty"`
}

type rollingUpdate struct {
	MaxSurge       int `yaml:"maxSurge"`
	MaxUnavailable int `yaml:"maxUnavailable"`
}

type jobSpec struct {
	BackoffLimit            int         `yaml:"backoffLimit"`
	TTLSecondsAfterFinished int         `yaml:"ttlSecondsAfterFinished,omitempty"`
	Template                podTemplate `yaml:"template"`
}

type podTemplate struct {
	Metadata metadata `yaml:"metadata,omitempty"`
	Spec     podSpec  `yaml:"spec"`
}

type podSpec struct {
	AutomountServiceAccountToken bool `yaml:"automountServiceAccountToken"`
	// Left on, a Service named postgres would set POSTGRES_PORT to a URL.
	EnableServiceLinks bool        `yaml:"enableServiceLinks"`
	RestartPolicy      string      `yaml:"restartPolicy,omitempty"`
	HostNetwork        bool        `yaml:"hostNetwork,omitempty"`
	DNSPolicy          string      `yaml:"dnsPolicy,omitempty"`
	NodeSelector       labels      `yaml:"nodeSelector,omitempty"`
	SecurityContext    podSecurity `yaml:"securityContext"`
	InitContainers     []container `yaml:"initContainers,omitempty"`
	Containers         []container `yaml:"containers"`
	Volumes            []podVolume `yaml:"volumes,omitempty"`
}

type podSecurity struct {
	RunAsUser           int    `yaml:"runAsUser,omitempty"`
	RunAsGroup          int    `yaml:"runAsGroup,omitempty"`
	FSGroup             int    `yaml:"fsGroup,omitempty"`
	FSGroupChangePolicy string `yaml:"fsGroupChangePolicy,omitempty"`
	SeccompProfile      struct {
		Type string `yaml:"type"`
	} `yaml:"seccompProfile"`
}

type container struct {
	Name            string          `yaml:"name"`
	Image           string          `yaml:"image"`
	Command         []string        `yaml:"command,omitempty"`
	Args            []string        `yaml:"args,omitempty"`
	Env             []envVar        `yaml:"env,omitempty"`
	Ports           []containerPort `yaml:"ports,omitempty"`
	StartupProbe    *probe          `yaml:"startupProbe,omitempty"`
	ReadinessProbe  *probe          `yaml:"readinessProbe,omitempty"`
	LivenessProbe   *probe          `yaml:"livenessProbe,omitempty"`
	Resources       requirements    `yaml:"resources"`
	VolumeMounts    []volumeMount   `yaml:"volumeMounts,omitempty"`
	SecurityContext struct {
		AllowPrivilegeEscalation bool `yaml:"allowPrivilegeEscalation"`
	} `yaml:"securityContext"`
}

type envVar struct {
	Name      string     `yaml:"name"`
	Value     string     `yaml:"value,omitempty"`
	ValueFrom *envSource `yaml:"valueFrom,omitempty"`
}

type envSource struct {
	SecretKeyRef reference `yaml:"secretKeyRef,flow"`
}

func secretVar(name, secret, key string) envVar {
	return envVar{Name: name, ValueFrom: &envSource{reference{Name: secret, Key: key}}}
}

type containerPort struct {
	Name          string `yaml:"name"`
	ContainerPort int    `yaml:"containerPort"`
	Protocol      string `yaml:"protocol"`
}

type probe struct {
	Exec             *execAction   `yaml:"exec,omitempty"`
	HTTPGet          *socketAction `yaml:"httpGet,omitempty,flow"`
	TCPSocket        *socketAction `yaml:"tcpSocket,omitempty,flow"`
	TimeoutSeconds   int           `yaml:"timeoutSeconds"`
	FailureThreshold int           `yaml:"failureThreshold"`
}

type execAction struct {
	Command []string `yaml:"command"`
}

type socketAction struct {
	Path string `yaml:"path,omitempty"`
	Port int    `yaml:"port"`
}

type requirements struct {
	Requests amounts `yaml:"requests,flow"`
	Limits   amounts `yaml:"limits,omitempty,flow"`
}

type amounts struct {
	CPU     string `yaml:"cpu,omitempty"`
	Memory  string `yaml:"memory,omitempty"`
	Storage string `yaml:"storage,omitempty"`
	// Devices are extended resources.
	Devices map[string]string `yaml:",inline"`
}

type volumeMount struct {
	Name      string `yaml:"name"`
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly,omitempty"`
}

type podVolume struct {
	Name                  string `yaml:"name"`
	PersistentVolumeClaim struct {
		ClaimName string `yaml:"claimName"`
	} `yaml:"persistentVolumeClaim,omitempty"`
	NFS struct {
		Server   string `yaml:"server"`
		Path     string `yaml:"path"`
		ReadOnly bool   `yaml:"readOnly,omitempty"`
	} `yaml:"nfs,omitempty"`
}

type claimSpec struct {
	AccessModes      []string     `yaml:"accessModes,omitempty,flow"`
	StorageClassName string       `yaml:"storageClassName"`
	Resources        requirements `yaml:"resources"`
}

type serviceSpec struct {
	Type                     string        `yaml:"type,omitempty"`
	LoadBalancerSourceRanges []string      `yaml:"loadBalancerSourceRanges,omitempty,flow"`
	AllocateNodePorts        *bool         `yaml:"allocateLoadBalancerNodePorts,omitempty"`
	ExternalTrafficPolicy    string        `yaml:"externalTrafficPolicy,omitempty"`
	Selector                 labels        `yaml:"selector"`
	Ports                    []servicePort `yaml:"ports"`
}

type servicePort struct {
	Name     string `yaml:"name"`
	Port     int    `yaml:"port"`
	Protocol string `yaml:"protocol"`
}

type cronJobSpec struct {
	Schedule          string `yaml:"schedule"`
	TimeZone          string `yaml:"timeZone"`
	ConcurrencyPolicy string `yaml:"concurrencyPolicy"`
	JobTemplate       struct {
		Spec jobSpec `yaml:"spec"`
	} `yaml:"jobTemplate"`
}
