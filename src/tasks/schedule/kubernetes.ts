import { isDeepStrictEqual } from "node:util";
import { parse, stringify, YAMLError } from "yaml";
import { inParallel } from "../../core/parallel.ts";
import { shellJoin } from "../../core/shell.ts";
import { redactDrillText } from "../../evidence/drill-copy.ts";
import { listOf } from "../../report/words.ts";
import { BUCKET_URL, parseBucketUrl } from "../../storage/location.ts";
import { cronExpression } from "./cadence.ts";
import { type PodIdentity, podLabels } from "./identity.ts";
import {
  addressOfStores,
  adviceOnLedger,
  keyFileVariables,
  neededVariables,
  type Schedule,
  type ScheduledJob,
} from "./job.ts";
import { type PodSize, sizePod } from "./size.ts";

/** The user that the Dockerfile makes. */
const UID = 10_001;
const OWN_LABELS = { "app.kubernetes.io/name": "pgrehearse" };
const PATH_KEYS = /^(backups|wal|path|config|includePath|store|ledger|files?|runbook|signingKey)$/;

export interface PodOptions {
  image: string;
  identity: PodIdentity;
  /** The cluster's size, in place of what the repository says. */
  dataBytes?: number;
  signal: AbortSignal;
}

/** A CronJob for each drill that meets the `restricted` Pod Security level, beside a ConfigMap that holds its file. */
export async function kubernetesSchedule(
  jobs: ScheduledJob[],
  { image, identity, dataBytes, signal }: PodOptions,
): Promise<Schedule> {
  const sizes = await inParallel(jobs, 8, signal, (job, lane) => sizePod(job, dataBytes, lane));
  const definitions = jobs.map((job, n) => {
    const size = sizes[n] as PodSize;
    const text = publicText(job);
    const configMap = { apiVersion: "v1", kind: "ConfigMap", metadata: metadataOf(job), data: { "drill.yaml": text } };
    const drillVolume = text ? { configMap: { name: job.id } } : { secret: { secretName: `${job.id}-drill` } };
    const pod = {
      metadata: { labels: { ...OWN_LABELS, ...podLabels(job, identity) } },
      spec: { serviceAccountName: identity.serviceAccount, ...podOf(job, size, image, drillVolume) },
    };
    const objects = [...(text ? [configMap] : []), cronJob(job, size, pod)];
    // Kubernetes reads YAML 1.1, in which more plain words are booleans and numbers.
    const documents = objects.map((object) => `---\n${stringify(object, { version: "1.1", lineWidth: 0 })}`);
    return { name: `${job.id}.yaml`, text: documents.join("") };
  });
  return { definitions, advice: jobs.flatMap((job, n) => adviceOn(job, sizes[n] as PodSize, identity)) };
}

/** Null if the file has a secret written out, which must be neither printed nor put in a ConfigMap. */
function publicText({ file }: ScheduledJob): string | null {
  const redacted = redactDrillText(file.text);
  try {
    return isDeepStrictEqual(parse(redacted), parse(file.text)) ? redacted : null;
  } catch (error) {
    // Cutting a secret out can break the YAML around it.
    if (!(error instanceof YAMLError || error instanceof ReferenceError)) throw error;
    return null;
  }
}

function metadataOf({ id }: ScheduledJob): object {
  return { name: id, labels: OWN_LABELS };
}

function cronJob(job: ScheduledJob, { deadlineSeconds }: PodSize, pod: object): object {
  return {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: metadataOf(job),
    spec: {
      schedule: cronExpression(job.cadence),
      timeZone: "Etc/UTC",
      concurrencyPolicy: "Forbid",
      jobTemplate: {
        spec: {
          // A retry that happened to pass would hide the drill that failed.
          backoffLimit: 0,
          // A pod that hangs, or is never scheduled, would keep every later drill from starting.
          activeDeadlineSeconds: deadlineSeconds,
          // The volume lasts as long as the pod does.
          ttlSecondsAfterFinished: 86_400,
          template: pod,
        },
      },
    },
  };
}

function podOf(job: ScheduledJob, { storageGi, memoryGi }: PodSize, image: string, drillVolume: object): object {
  const { id } = job;
  const env = Object.entries({ PGREHEARSE_SANDBOX: "landlock", ...addressOfStores(job) });
  const memory = `${memoryGi}Gi`;
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: `${storageGi}Gi` } } };
  return {
    restartPolicy: "Never",
    // That token is for the cluster's API. Each cloud's workload identity brings its own.
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: 60,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: UID,
      runAsGroup: UID,
      fsGroup: UID,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [
      {
        name: "drill",
        image,
        args: ["run", "/drill/drill.yaml", "--json"],
        env: env.map(([name, value]) => ({ name, value })),
        // The limit is also what tells the runner how much of the node's memory the copy may use.
        resources: { requests: { cpu: "2", memory }, limits: { memory } },
        envFrom: [{ secretRef: { name: id, optional: true } }],
        securityContext: {
          runAsNonRoot: true,
          runAsUser: UID,
          runAsGroup: UID,
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
          seccompProfile: { type: "RuntimeDefault" },
        },
        volumeMounts: [
          { name: "drill", mountPath: "/drill", readOnly: true },
          { name: "secrets", mountPath: "/secrets", readOnly: true },
          { name: "scratch", mountPath: "/tmp" },
        ],
      },
    ],
    volumes: [
      { name: "drill", ...drillVolume },
      { name: "secrets", secret: { secretName: `${id}-files`, optional: true } },
      { name: "scratch", ephemeral: { volumeClaimTemplate: { spec: claim } } },
    ],
  };
}

function adviceOn(job: ScheduledJob, { storageGi, guessedBecause }: PodSize, identity: PodIdentity): string[] {
  const { id, file, written } = job;
  const isKeyless = identity.serviceAccount !== undefined;
  const variables = neededVariables(job, { isKeyless });
  const { type = "" } = (written.sandbox ?? {}) as { type?: string };
  const paths = localPaths(written).filter((path) => !parseBucketUrl(path) && !/^(\$\{|\/secrets\/)/i.test(path));
  const create = `kubectl create secret generic ${id}-drill ${shellJoin([`--from-file=drill.yaml=${file.path}`])}`;
  const advice = [
    publicText(job) === null && `its file seems to hold a secret, so it is not printed; store it with: ${create}`,
    variables.length > 0 && `give the Secret ${id} the keys ${listOf(variables)}.`,
    ...(isKeyless ? [] : keyFileVariables(job)).map(
      (name) =>
        `give --service-account, or put a key file in the Secret ${id}-files, and ${name}=/secrets/FILE in the Secret ${id}.`,
    ),
    !written.upload && "the drill has no `upload`, so only the pod's log will keep its report.",
    adviceOnLedger(job),
    paths.length > 0 && `the pod will not have ${listOf(paths)}; use ${BUCKET_URL} URLs, or mount them.`,
    guessedBecause && `its volume of ${storageGi}Gi is a guess, so give --size: ${guessedBecause}.`,
    /^(namespace|container)$/.test(type) &&
      `the ${type} sandbox cannot run in this pod; take sandbox.type out of its file.`,
    Array.isArray(written.services) &&
      written.services.length > 0 &&
      "its services cannot run in this pod, whose sandbox has no private network; drill them on a host.",
  ];
  return advice.flatMap((line) => (line ? `${id}: ${line}` : []));
}

function localPaths(value: unknown, key = ""): string[] {
  if (typeof value === "string") return PATH_KEYS.test(key) ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => localPaths(item, key));
  return Object.entries(value ?? {}).flatMap(([name, item]) => localPaths(item, name));
}
