// The canonical ABI of wit/plugin.wit. build.mjs gives these imports and exports their names there.

import { Params } from "./json";
import { Logits } from "./logits";
import { RESULT, storeList, takeItems, takeList, utf8 } from "./memory";
import { FinishReason, Plugin } from "./plugin";
import { Branch, Search } from "./search";
import { Sequence, Token } from "./sequence";

export declare function vocabSize(): u32;
export declare function isControl(token: Token): bool;
export declare function random(): f64;
declare function tokenBytes(token: Token, result: usize): void;
declare function endTokens(result: usize): void;
declare function tokenize(text: usize, length: usize, result: usize): void;
declare function emit(text: usize, length: usize): void;
declare function log(text: usize, length: usize): void;

enum Outcome {
  Ok,
  Error,
}

enum Edit {
  Pass,
  Set,
  Only,
  Mask,
  Replace,
}

export function bytesOf(token: Token): u8[] {
  tokenBytes(token, RESULT);
  return takeList<u8>(RESULT);
}

export function endTokenList(): Token[] {
  endTokens(RESULT);
  return takeList<Token>(RESULT);
}

export function tokensOf(text: string): Token[] | null {
  const bytes = utf8(text);
  tokenize(changetype<usize>(bytes), bytes.byteLength, RESULT);
  if (load<u8>(RESULT) === Outcome.Ok) return takeList<Token>(RESULT + 4);
  heap.free(load<usize>(RESULT + 4));
  return null;
}

export function emitText(text: string): void {
  const bytes = utf8(text);
  emit(changetype<usize>(bytes), bytes.byteLength);
}

export function logText(text: string): void {
  const bytes = utf8(text);
  log(changetype<usize>(bytes), bytes.byteLength);
}

/** Stands in for `abort`, which a failed assertion and a `throw` call. */
export function panic(message: string | null, file: string | null, line: u32, column: u32): void {
  logText(`panicked at ${file ? file : "?"}:${line}:${column}: ${message ? message : ""}`);
  unreachable();
}

/** The entry file that build.mjs writes makes one of these for the plugin's class. */
export class Definition {
  constructor(
    /** The fields of the interface's `manifest`, in order. */
    readonly manifest: string[],
    readonly prepare: () => void,
    readonly make: (params: Params) => Plugin,
  ) {}
}

let definition!: Definition;
let plugin!: Plugin;
let sequence!: Sequence;
let logits!: Logits;
let manifestBytes: ArrayBuffer[] = [];

export function define(given: Definition): void {
  definition = given;
}

export function realloc(old: usize, _oldSize: usize, _alignment: usize, size: usize): usize {
  return old ? heap.realloc(old, size) : heap.alloc(size);
}

export function describe(): usize {
  manifestBytes = definition.manifest.map<ArrayBuffer>((text: string) => utf8(text));
  for (let field = 0; field < manifestBytes.length; field++) {
    const bytes = manifestBytes[field];
    storeList(RESULT + 8 * field, changetype<usize>(bytes), bytes.byteLength);
  }
  return RESULT;
}

export function prepare(): usize {
  definition.prepare();
  store<u8>(RESULT, Outcome.Ok);
  return RESULT;
}

export function start(text: usize, bytes: i32, prompt: usize, count: i32, most: i32): usize {
  plugin = definition.make(new Params(String.UTF8.decodeUnsafe(text, bytes)));
  heap.free(text);
  sequence = new Sequence(takeItems<Token>(prompt, count), most);
  logits = new Logits(new StaticArray<f32>(vocabSize()));
  plugin.start(sequence);
  return outcome();
}

export function draft(): usize {
  const guess = plugin.draft(sequence);
  storeList(RESULT, guess.dataStart, guess.length);
  return RESULT;
}

export function step(address: usize, _count: i32): usize {
  const values = changetype<usize>(logits.values);
  memory.copy(values, address, 4 * logits.length);
  heap.free(address);
  logits.changed = [];
  plugin.step(sequence, logits);

  const changed = logits.changed;
  if (changed) {
    const candidates = new StaticArray<u32>(2 * changed.length);
    for (let index = 0; index < changed.length; index++) {
      candidates[2 * index] = changed[index];
      candidates[2 * index + 1] = reinterpret<u32>(logits.get(changed[index]));
    }
    storeList(RESULT + 8, changetype<usize>(candidates), changed.length);
  } else {
    storeList(RESULT + 8, values, logits.length);
  }
  store<u8>(RESULT + 4, changed ? Edit.Set : Edit.Replace);
  return outcome();
}

export function accept(token: Token): usize {
  sequence.tokens.push(token);
  const verdict = plugin.accept(sequence, token);
  store<u8>(RESULT + 4, verdict.tag);
  store<u32>(RESULT + 8, verdict.count);
  return outcome();
}

export function rewind(count: i32): usize {
  plugin.rewind(sequence, sequence.removeNewest(count));
  return outcome();
}

export function finish(reason: FinishReason): void {
  plugin.finish(sequence, reason);
  // This call has no result to carry an error.
  const failure = plugin.failure;
  if (failure !== null) throw new Error(failure);
}

/** The export of wit/model.wit. Only a search's entry file names it. */
export function run(): usize {
  (plugin as Search).search(new Branch(0));
  return outcome();
}

/** Completes a `result` whose value, if it has one, is already stored. */
function outcome(): usize {
  const failure = plugin.failure;
  if (failure !== null) {
    const bytes = utf8(failure);
    storeList(RESULT + 4, changetype<usize>(bytes), bytes.byteLength);
  }
  store<u8>(RESULT, failure === null ? Outcome.Ok : Outcome.Error);
  return RESULT;
}
