/**
 * A history names a target by operation, as `time:30` (just after operation 30), `xid:30`, `before-xid:30`, `lsn:30`
 * or `name:30`, because times, xids and positions differ each time it is played. Undefined if there is no such point.
 */
export function findTarget(model, name) {
  const [kind, number] = name.split(":");
  if (kind === "latest" || kind === "immediate") return { name, kind };
  const id = Number(number);
  if (kind === "time") {
    const moment = model.moments.get(id);
    return moment?.clock <= 0 ? { name, kind, moment } : undefined;
  }
  const wanted = kind === "name" ? "restorePoint" : "commit";
  const record = model.production.records.find((record) => record.kind === wanted && record.id === id);
  if (!record || record.tornByDrop || (kind === "lsn" && (record.creates || record.drops))) return undefined;
  // Two clusters use the same xids and positions, so only a backup before the point says which one is meant.
  return !model.upgraded || model.hasBackupBefore(record) ? { name, kind, record } : undefined;
}

/** The target as a drill file says it, once the history has been played. */
export function writeTarget({ kind, moment, record }) {
  if (kind === "time") return moment.time;
  if (kind === "name") return `name:point-${record.id}`;
  if (kind === "lsn") return `lsn:0/${record.startsAt.toString(16).toUpperCase()}`;
  return record ? `${kind}:${record.xid}` : kind;
}
