# Three replicas, on a Redis that you run. Put your image in the StatefulSet, and then:
#   kubectl create secret generic belfry --from-literal=BELFRY_TOKEN=... --from-literal=BELFRY_REDIS=redis://...
#   kubectl apply -f belfry.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: belfry-rules
data:
  rules.yaml: |
    alerts:
      - {name: LowCredit, key: [builder], dedup: 24h}
    jobs:
      - {name: reconcile, every: 2m, run: 'echo "reconciling $BELFRY_WINDOW"'}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: belfry
spec:
  replicas: 3
  serviceName: belfry-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: belfry}
  template:
    metadata:
      labels: {app.kubernetes.io/name: belfry}
    spec:
      # 5 s of preStop, 25 s of --drain, 3 s for open requests, and a margin.
      terminationGracePeriodSeconds: 40
      # Service links would set variables that start with BELFRY_, which are Belfry's settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: belfry}
      containers:
        - name: belfry
          image: belfry:dev
          args: [run, --drain=25s, --log-format=json]
          envFrom:
            - secretRef: {name: belfry}
          ports:
            - {name: http, containerPort: 9393}
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The Service must stop sending here before the port closes.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath: with one, a changed ConfigMap never arrives.
            - {name: rules, mountPath: /etc/belfry, readOnly: true}
            - {name: data, mountPath: /var/lib/belfry}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: rules, configMap: {name: belfry-rules}}
        - {name: tmp, emptyDir: {}}
  # What a replica accepts while Redis is away is kept here, so it must outlive the pod.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
# For people and senders: any replica answers for all.
apiVersion: v1
kind: Service
metadata:
  name: belfry
spec:
  selector: {app.kubernetes.io/name: belfry}
  ports:
    - {name: http, port: 9393, targetPort: http}
---
# For Prometheus, which posts to each replica: belfry-0.belfry-replicas:9393 and so on.
apiVersion: v1
kind: Service
metadata:
  name: belfry-replicas
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: belfry}
  ports:
    - {name: http, port: 9393, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: belfry
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: belfry}
