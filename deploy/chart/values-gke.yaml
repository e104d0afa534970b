# The firewall of a private GKE cluster lets its control plane reach only ports 443 and 10250.
port: 10250
