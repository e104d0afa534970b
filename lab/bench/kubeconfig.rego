# OPA's best case: only the rule for a cluster's kubeconfig and certificates, as one lookup in a ready-made index.
package system

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {"uid": input.request.uid, "allowed": false, "status": {"code": 403, "message": message}} if {
	input.request.kind.kind == "Secret"
	message := data.needed[input.request.namespace][input.request.name]
} else := {"uid": input.request.uid, "allowed": true}
