import * as abi from "./abi";
import { toJson } from "./json";

/** A number in [0, 1), from a stream that the request's seed fixes. Not for `prepare` or `draft`. */
export function random(): f64 {
  return abi.random();
}

/** Sends the client a bool, a number, a string, or an Array or Map of those. Not for `prepare` or `draft`. */
export function emit<T>(value: T): void {
  abi.emitText(toJson<T>(value));
}

/** Writes a line to the operator's log. */
export function log(message: string): void {
  abi.logText(message);
}
