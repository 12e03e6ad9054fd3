apiVersion: v2
name: motte
description: Sandboxes for AI agents, through E2B's API
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release in which pods can have user namespaces by default.
kubeVersion: ">= 1.33.0-0"
