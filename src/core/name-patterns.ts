/** Tests a schema.name against names that a user wrote. Those may lack the schema, and `*` stands for any text. */
export function nameMatcher(written: readonly string[]): (name: string) => boolean {
  const patterns = written.map((each) =>
    each.replace(/[^\w*]/gu, (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`).replaceAll("*", ".*"),
  );
  const any = new RegExp(`^(?:[^.]*\\.)?(?:${patterns.join("|")})$`, "su");
  return (name) => written.length > 0 && any.test(name);
}
