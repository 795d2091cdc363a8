# One server with its volume. It needs your image's name below, and the secret `znear`: see docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: znear
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: znear
  ports:
    - name: znear
      port: 7411
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: znear
spec:
  serviceName: znear
  # A second replica would be a separate server with other data.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: znear
  template:
    metadata:
      labels:
        app.kubernetes.io/name: znear
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A stop may write a snapshot.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: znear
          image: localhost/znear
          imagePullPolicy: IfNotPresent
          # The default is every core of the node, whatever the pod's share.
          args: [--threads, "2"]
          env:
            - {name: ZNEAR_TOKEN_FILE, value: /etc/znear/secrets/token}
            - {name: ZNEAR_TLS_CA, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_CERT, value: /etc/znear/secrets/cert.pem}
            - {name: ZNEAR_TLS_KEY, value: /etc/znear/secrets/key.pem}
          ports:
            - name: znear
              containerPort: 7411
          # Indexes may take 65% of the memory limit.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          # The port opens once recovery is over; this allows it an hour.
          startupProbe:
            exec: {command: [znear-health]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          readinessProbe:
            exec: {command: [znear-health]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [znear-health]}
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/znear}
            - {name: secrets, mountPath: /etc/znear/secrets, readOnly: true}
      volumes:
        - name: secrets
          secret:
            secretName: znear
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
