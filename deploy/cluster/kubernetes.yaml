# Three NATS servers and 2 shards of 2 nodes, on at least three machines. It needs your image's name below, and the
# secret and the config map `znear-cluster`: see docs/cluster.md.
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: nats}
  ports:
    - {name: clients, port: 4222}
    - {name: routes, port: 6222}
---
# Any node that is ready takes any request.
apiVersion: v1
kind: Service
metadata:
  name: znear
spec:
  selector: {app.kubernetes.io/name: znear}
  ports:
    - {name: znear, port: 7411}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: nats}
      containers:
        - name: nats
          image: nats:2.15
          args: [--config, /etc/nats/nats.conf, --http_port, "8222"]
          env:
            - {name: SERVER_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          # So that a rolling update waits for each server's streams to catch up.
          readinessProbe:
            httpGet: {path: /healthz, port: 8222}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats/nats.conf, subPath: nats.conf, readOnly: true}
            - {name: secrets, mountPath: /etc/nats/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: znear-cluster}
        - name: secrets
          secret:
            secretName: znear-cluster
            defaultMode: 0440
            items:
              - {key: nats-users.conf, path: nats-users.conf}
              - {key: nats-cert.pem, path: nats-cert.pem}
              - {key: nats-key.pem, path: nats-key.pem}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: znear-shard-0
spec:
  serviceName: znear
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-0}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-0}
      containers:
        - name: znear
          image: localhost/znear
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/znear/node.conf, --shard, 0/2, --threads, "2"]
          env:
            - {name: ZNEAR_TOKEN_FILE, value: /etc/znear/secrets/token}
            - {name: ZNEAR_TLS_CA, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_CERT, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_KEY, value: /etc/znear/secrets/key.pem}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          startupProbe:
            exec: {command: [znear-health]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          # A node that is behind or cut off refuses the ping. A restart would not help it.
          readinessProbe:
            exec: {command: [znear, ping, --server, "localhost:7411", --timeout, 4s]}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [znear-health]}
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/znear}
            - {name: config, mountPath: /etc/znear/node.conf, subPath: node.conf, readOnly: true}
            - {name: secrets, mountPath: /etc/znear/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: znear-cluster}
        - name: secrets
          secret:
            secretName: znear-cluster
            defaultMode: 0440
            items:
              - {key: token, path: token}
              - {key: cert.pem, path: cert.pem}
              - {key: key.pem, path: key.pem}
              - {key: nats-credentials, path: nats-credentials}
              - {key: nats-system-credentials, path: nats-system-credentials}
              - {key: nats-cert.pem, path: nats-cert.pem}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: znear-shard-0
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-0}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: znear-shard-1
spec:
  serviceName: znear
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-1}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-1}
      containers:
        - name: znear
          image: localhost/znear
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/znear/node.conf, --shard, 1/2, --threads, "2"]
          env:
            - {name: ZNEAR_TOKEN_FILE, value: /etc/znear/secrets/token}
            - {name: ZNEAR_TLS_CA, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_CERT, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_KEY, value: /etc/znear/secrets/key.pem}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          startupProbe:
            exec: {command: [znear-health]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          # A node that is behind or cut off refuses the ping. A restart would not help it.
          readinessProbe:
            exec: {command: [znear, ping, --server, "localhost:7411", --timeout, 4s]}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [znear-health]}
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/znear}
            - {name: config, mountPath: /etc/znear/node.conf, subPath: node.conf, readOnly: true}
            - {name: secrets, mountPath: /etc/znear/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: znear-cluster}
        - name: secrets
          secret:
            secretName: znear-cluster
            defaultMode: 0440
            items:
              - {key: token, path: token}
              - {key: cert.pem, path: cert.pem}
              - {key: key.pem, path: key.pem}
              - {key: nats-credentials, path: nats-credentials}
              - {key: nats-system-credentials, path: nats-system-credentials}
              - {key: nats-cert.pem, path: nats-cert.pem}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 16Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: znear-shard-1
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: znear, app.kubernetes.io/component: shard-1}
