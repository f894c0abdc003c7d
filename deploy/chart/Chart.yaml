apiVersion: v2
name: lbctl
description: An HAProxy controller for Ingresses and Gateway API
version: 0.3.0
# A preStop hook can sleep, with no shell, from this version on.
kubeVersion: ">=1.30.0-0"
