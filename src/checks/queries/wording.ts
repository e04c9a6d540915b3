/** The rows that a check is about, as its message names them. Its `where` may quote row values, so it is only mentioned. */
export function describeRows({ table, where }: { table: string; where?: string }): string {
  return where ? `${table} (rows that match the check's where)` : table;
}

/** `"id"`, or `(lesson_id, student_id)`: a bare name reads as a word of the sentence. */
export function describeColumns(names: readonly string[]): string {
  return names.length === 1 ? `"${names[0]}"` : `(${names.join(", ")})`;
}
