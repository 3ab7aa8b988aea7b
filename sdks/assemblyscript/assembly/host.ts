import * as abi from "./abi";
import { request } from "./imports";
import { toJson } from "./json";

/** A number in [0, 1), from a stream that the request's seed fixes. Not for `prepare` or `draft`. */
export function random(): f64 {
  return abi.random();
}

/** Which of the request's `n` samples this is, from 0. Not for `prepare`. */
export function sample(): i32 {
  return request.sample();
}

/** Sends the client a bool, a number, a string, or an Array or Map of those. Not for `prepare` or `draft`. */
export function emit<T>(value: T): void {
  abi.emitText(toJson<T>(value));
}

/** Writes a line to the operator's log. */
export function log(message: string): void {
  abi.logText(message);
}
