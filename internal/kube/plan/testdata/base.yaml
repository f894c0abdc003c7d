# Every case has these objects.
{kind: Service, metadata: {name: shop}, spec: {ports: [{name: http, port: 80, protocol: TCP}]}}
---
{kind: Service, metadata: {name: blog}, spec: {ports: [{name: http, port: 80, protocol: TCP}]}}
---
{kind: Service, metadata: {name: app, namespace: other}, spec: {ports: [{name: http, port: 80, protocol: TCP}]}}
---
{kind: Namespace, metadata: {name: default}}
---
{kind: Namespace, metadata: {name: other, labels: {team: red}}}
---
{kind: IngressClass, metadata: {name: lbctl, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: example.com/lbctl}}
