import { isDeepStrictEqual } from "node:util";
import { parse, stringify, YAMLError } from "yaml";
import { shellJoin } from "../../core/shell.ts";
import { redactDrillText } from "../../evidence/drill-copy.ts";
import { listOf } from "../../report/words.ts";
import { BUCKET_URL, parseBucketUrl } from "../../storage/location.ts";
import { cronExpression } from "./cadence.ts";
import { neededVariables, type Schedule, type ScheduledJob } from "./job.ts";

/** The user that the Dockerfile makes. */
const UID = 10_001;
const PATH_KEYS = /^(backups|wal|path|config|includePath|store|ledger|files?|runbook|signingKey)$/;

/** A CronJob for each drill, beside a ConfigMap that holds its file. */
export function kubernetesSchedule(jobs: ScheduledJob[], image: string): Schedule {
  const definitions = jobs.map((job) => {
    const text = publicText(job);
    const configMap = { apiVersion: "v1", kind: "ConfigMap", metadata: metadataOf(job), data: { "drill.yaml": text } };
    const drillVolume = text ? { configMap: { name: job.id } } : { secret: { secretName: `${job.id}-drill` } };
    const objects = [...(text ? [configMap] : []), cronJob(job, podOf(job, image, drillVolume))];
    // Kubernetes reads YAML 1.1, in which more plain words are booleans and numbers.
    const documents = objects.map((object) => `---\n${stringify(object, { version: "1.1", lineWidth: 0 })}`);
    return { name: `${job.id}.yaml`, text: documents.join("") };
  });
  return { definitions, advice: jobs.flatMap(adviceOn) };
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
  return { name: id, labels: { "app.kubernetes.io/name": "pgrehearse" } };
}

function cronJob(job: ScheduledJob, pod: object): object {
  return {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: metadataOf(job),
    spec: {
      schedule: cronExpression(job.cadence),
      timeZone: "Etc/UTC",
      concurrencyPolicy: "Forbid",
      // A retry that happened to pass would hide the drill that failed.
      jobTemplate: { spec: { backoffLimit: 0, template: { spec: pod } } },
    },
  };
}

function podOf({ id }: ScheduledJob, image: string, drillVolume: object): object {
  return {
    restartPolicy: "Never",
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: 60,
    // The sandbox mounts a /proc of its own, which needs this container's to be unmasked, which needs a user namespace.
    hostUsers: false,
    containers: [
      {
        name: "drill",
        image,
        args: ["run", "/drill/drill.yaml", "--json"],
        envFrom: [{ secretRef: { name: id, optional: true } }],
        securityContext: {
          runAsNonRoot: true,
          runAsUser: UID,
          runAsGroup: UID,
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { drop: ["ALL"] },
          procMount: "Unmasked",
          seccompProfile: { type: "Unconfined" },
          appArmorProfile: { type: "Unconfined" },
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
      { name: "scratch", emptyDir: {} },
    ],
  };
}

function adviceOn(job: ScheduledJob): string[] {
  const { id, file, written } = job;
  const variables = neededVariables(job);
  const paths = localPaths(written).filter((path) => !parseBucketUrl(path) && !/^(\$\{|\/secrets\/)/i.test(path));
  const create = `kubectl create secret generic ${id}-drill ${shellJoin([`--from-file=drill.yaml=${file.path}`])}`;
  const advice = [
    publicText(job) === null && `its file seems to hold a secret, so it is not printed; store it with: ${create}`,
    variables.length > 0 && `give the Secret ${id} the keys ${listOf(variables)}.`,
    !written.upload && "the drill has no `upload`, so only the pod's log will keep its report.",
    paths.length > 0 && `the pod will not have ${listOf(paths)}; use ${BUCKET_URL} URLs, or mount them.`,
  ];
  return advice.flatMap((line) => (line ? `${id}: ${line}` : []));
}

function localPaths(value: unknown, key = ""): string[] {
  if (typeof value === "string") return PATH_KEYS.test(key) ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => localPaths(item, key));
  return Object.entries(value ?? {}).flatMap(([name, item]) => localPaths(item, name));
}
