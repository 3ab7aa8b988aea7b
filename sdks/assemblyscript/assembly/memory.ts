// How values cross between the host's calls and collected memory.

/** Where a call in either direction leaves its result. No collection runs before the host reads it. */
export const RESULT = memory.data(32, 8);

/** Moves a list that the host allocated, and described at `place`, into a collected array. */
export function takeList<T>(place: usize): T[] {
  return takeItems<T>(load<usize>(place), load<i32>(place + 4));
}

export function takeItems<T>(address: usize, length: i32): T[] {
  const list = new Array<T>(length);
  memory.copy(list.dataStart, address, length * sizeof<T>());
  heap.free(address);
  return list;
}

/** Like `takeList`, into what `Logits` holds. */
export function takeFloats(place: usize): StaticArray<f32> {
  const address = load<usize>(place);
  const floats = new StaticArray<f32>(load<i32>(place + 4));
  memory.copy(changetype<usize>(floats), address, 4 * floats.length);
  heap.free(address);
  return floats;
}

export function storeList(place: usize, address: usize, length: i32): void {
  store<usize>(place, address);
  store<i32>(place + 4, length);
}

export function utf8(text: string): ArrayBuffer {
  return String.UTF8.encode(text, false, String.UTF8.ErrorMode.REPLACE);
}
