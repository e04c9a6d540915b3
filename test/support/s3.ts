import { randomUUID } from "node:crypto";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join, relative } from "node:path";
import {
  CreateBucketCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  PutBucketVersioningCommand,
  PutObjectCommand,
  PutObjectLockConfigurationCommand,
  paginateListObjectsV2,
  S3Client,
} from "@aws-sdk/client-s3";
import { execa } from "execa";
import { afterAll, beforeAll } from "vitest";
import { inParallel } from "../../src/core/parallel.ts";
import { waitFor } from "./programs.ts";
import { askForServer } from "./run-servers.ts";

const CREDENTIALS = { accessKeyId: "rehearsal", secretAccessKey: "rehearsal-secret-key" };

export async function freePort() {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Ceph's S3 gateway on a free loopback port, with its objects in memory. */
export class S3Server {
  daemons = [];

  async start() {
    this.home = await mkdtemp(`${process.env.TEST_LABS ?? "/tmp"}/ceph-`);
    const [monitorPort, port] = await Promise.all([freePort(), freePort()]);
    this.connect(`http://127.0.0.1:${port}`);
    await this.boot(monitorPort, port).catch(async (error) => {
      await this.stop();
      throw error;
    });
    return this;
  }

  connect(endpoint) {
    this.endpoint = endpoint;
    /** All that a program needs to reach this server, and nothing else. */
    this.env = {
      AWS_ENDPOINT_URL: this.endpoint,
      AWS_ENDPOINT_URL_S3: "",
      AWS_REGION: "us-east-1",
      AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
      AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    };
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
    this.client = new S3Client({
      endpoint: this.endpoint,
      region: this.env.AWS_REGION,
      credentials: CREDENTIALS,
      forcePathStyle: true,
      requestChecksumCalculation: "WHEN_REQUIRED",
    });
  }

  async boot(monitorPort, port) {
    const { home } = this;
    const settings = {
      fsid: randomUUID(),
      mon_host: `v2:127.0.0.1:${monitorPort}`,
      rgw_frontends: `beast endpoint=127.0.0.1:${port}`,
      ...Object.fromEntries(["public", "cluster"].map((side) => [`${side}_addr`, "127.0.0.1"])),
      ...Object.fromEntries(["cluster", "service", "client"].map((who) => [`auth_${who}_required`, "none"])),
      ...Object.fromEntries(["size", "pg_num", "pgp_num"].map((what) => [`osd_pool_default_${what}`, 1])),
      ...Object.fromEntries(["mon", "osd"].map((daemon) => [`${daemon}_data`, join(home, daemon)])),
      run_dir: home,
      crash_dir: home,
      log_file: join(home, "$name.log"),
      mon_cluster_log_file: join(home, "cluster.log"),
      ms_mon_client_mode: "crc",
      mon_data_avail_crit: 0,
      paxos_propose_interval: 0.01,
      osd_objectstore: "memstore",
      memstore_device_bytes: 2 ** 33,
      rgw_thread_pool_size: 64,
      // The rest only saves CPU time.
      rgw_override_bucket_index_max_shards: 1,
      osd_enable_op_tracker: false,
      osd_op_queue: "wpq",
      osd_op_num_shards: 1,
      ms_async_op_threads: 1,
      ms_crc_data: false,
      ...Object.fromEntries(["gc", "lc", "quota"].map((chore) => [`rgw_enable_${chore}_threads`, false])),
      ...Object.fromEntries(["ms", "osd", "rgw", "objclass"].map((part) => [`debug_${part}`, "0/0"])),
    };
    const lines = Object.entries(settings).map(([name, value]) => `${name} = ${value}\n`);
    await writeFile(join(home, "ceph.conf"), `[global]\n${lines.join("")}`);
    await mkdir(join(home, "osd"));
    // Some builds look for their plug-ins at a relative path.
    const ceph = execa({ cwd: "/", env: { CEPH_CONF: join(home, "ceph.conf") }, timeout: 60_000 });
    const daemon = ceph({ stdio: "ignore", reject: false, timeout: 0, killSignal: "SIGKILL" });
    const monitors = join(home, "monmap");
    await ceph`monmaptool --create --fsid ${settings.fsid} --addv a ${`[${settings.mon_host}]`} ${monitors}`;
    await ceph`ceph-mon --mkfs -i a --monmap ${monitors}`;
    this.daemons.push(daemon`ceph-mon -f -i a`);
    await ceph`ceph osd create`;
    await ceph`ceph-osd -i 0 --mkfs`;
    this.daemons.push(daemon`ceph-osd -f -i 0`);
    const { accessKeyId: user, secretAccessKey: secret } = CREDENTIALS;
    await ceph`radosgw-admin user create --uid ${user} --display-name ${user} --access-key ${user} --secret ${secret}`;
    this.daemons.push(daemon`radosgw -f`);
    await waitFor(() => fetch(this.endpoint).catch(() => false), "the S3 gateway");
  }

  /** Makes a new bucket and returns its s3:// URL. */
  async bucket({ versioned = false, locked = false } = {}) {
    const Bucket = `bucket-${randomUUID().slice(0, 8)}`;
    await this.client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: locked || undefined }));
    const ObjectLockConfiguration = {
      ObjectLockEnabled: "Enabled",
      Rule: { DefaultRetention: { Mode: "COMPLIANCE", Days: 1 } },
    };
    if (locked) await this.client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
    if (versioned)
      await this.client.send(
        new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: "Enabled" } }),
      );
    return `s3://${Bucket}`;
  }

  put(url, Body) {
    return this.client.send(new PutObjectCommand({ ...objectAt(url), Body: Buffer.from(Body) }));
  }

  async get(url) {
    const { Body } = await this.client.send(new GetObjectCommand(objectAt(url)));
    return Buffer.from(await Body.transformToByteArray());
  }

  remove(url) {
    return this.client.send(new DeleteObjectCommand(objectAt(url)));
  }

  /** The URL of every object under a prefix. */
  async urls(url) {
    const { Bucket, Key } = objectAt(url);
    const urls = [];
    for await (const { Contents = [] } of paginateListObjectsV2({ client: this.client }, { Bucket, Prefix: Key }))
      urls.push(...Contents.map((object) => `s3://${Bucket}/${object.Key}`));
    return urls;
  }

  /** Copies a folder's files, as `aws s3 sync` would: empty folders and links are left out. */
  async upload(folder, url) {
    const entries = await readdir(folder, { recursive: true, withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
    await inParallel(files, 8, new AbortController().signal, async (file) =>
      this.put(`${url}/${relative(folder, file)}`, await readFile(file)),
    );
  }

  async stop() {
    this.client?.destroy();
    for (const daemon of this.daemons) daemon.kill();
    await Promise.all(this.daemons);
    await rm(this.home, { recursive: true, force: true });
  }
}

/** The run's server. Its variables are put in the environment, which the built command inherits. */
export function useS3() {
  const server = new S3Server();
  beforeAll(async () => {
    server.connect(await askForServer("/s3"));
    Object.assign(process.env, server.env);
  });
  afterAll(() => server.client?.destroy());
  return server;
}

function objectAt(url) {
  const [, Bucket, Key] = /^s3:\/\/([^/]+)\/?(.*)$/s.exec(url);
  return { Bucket, Key };
}
