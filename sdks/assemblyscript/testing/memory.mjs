/** A plugin's memory, as the host reads and writes it. */
export class Memory {
  /** @type {Record<string, any>} Set once the instance exists, which is after its imports do. */
  exports = {};

  /**
   * Copies a list in, and returns its address and length.
   * @param {Uint8Array | Uint32Array | Float32Array} list
   */
  give(list) {
    const address = this.exports.cabi_realloc(0, 0, 4, list.byteLength);
    const bytes = new Uint8Array(list.buffer, list.byteOffset, list.byteLength);
    this.bytes(address, bytes.length).set(bytes);
    return [address, list.length];
  }

  /** @type {(place: number, words: number[]) => void} */
  put = (place, words) => new Uint32Array(this.exports.memory.buffer, place).set(words);

  /** @type {(address: number, length: number) => Buffer} */
  bytes = (address, length) => Buffer.from(this.exports.memory.buffer, address, length);

  /** @type {(address: number, length: number) => string} */
  text = (address, length) => `${this.bytes(address, length)}`;

  /** @type {(address: number, count: number) => number[]} */
  words = (address, count) => [...new Uint32Array(this.exports.memory.buffer, address, count)];

  /** @type {(address: number, count: number) => number[]} */
  floats = (address, count) => [...new Float32Array(this.exports.memory.buffer, address, count)];
}
