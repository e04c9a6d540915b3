/** PostgreSQL's own compression. Each control bit announces a byte to take as it is, or a run to repeat. */
export function unpglz(packed: Buffer, mostBytes: number): Buffer {
  const plain = Buffer.allocUnsafe(mostBytes);
  let [from, to] = [0, 0];
  while (from < packed.length) {
    const control = packed.readUInt8(from++);
    for (let bit = 1; bit < 256 && from < packed.length; bit <<= 1) {
      const first = packed.readUInt8(from++);
      if (!(control & bit)) {
        plain.writeUInt8(first, to++);
        continue;
      }
      const distance = ((first & 0xf0) << 4) | packed.readUInt8(from++);
      const length = 3 + (first & 0x0f) + ((first & 0x0f) === 0x0f ? packed.readUInt8(from++) : 0);
      for (const end = to + length; to < end; to++) plain.writeUInt8(plain.readUInt8(to - distance), to);
    }
  }
  return plain.subarray(0, to);
}
