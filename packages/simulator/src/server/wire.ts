// How words go into Lua and replies come out: as one string each way. lua/wire.lua is the other end.

/** Each word follows its length in four bytes. */
export function encodeWords(words: readonly string[]): Buffer {
  let room = 0;
  for (const word of words) room += 4 + 3 * word.length;
  const bytes = Buffer.allocUnsafe(room);
  let end = 0;
  for (const word of words) {
    const length = bytes.write(word, end + 4);
    end = bytes.writeUInt32LE(length, end) + length;
  }
  return bytes.subarray(0, end);
}

/** An error reply becomes an Error. */
export function decodeReply(bytes: Buffer): unknown {
  let at = 0;
  function next(): unknown {
    const type = String.fromCharCode(bytes.readUInt8(at++));
    if (type === '_') return null;
    const number = bytes.readDoubleLE(at);
    at += 8;
    if (type === ':') return number;
    if (type === '*') return Array.from({ length: number }, next);
    const text = bytes.toString('utf8', at, (at += number));
    return type === '-' ? new Error(text) : text;
  }
  return next();
}
