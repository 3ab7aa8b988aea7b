import { useState } from "preact/hooks";
import { count } from "../format.ts";
import type { Run } from "./run.ts";

const PAGE = 100;

/** What the plugins emitted. */
export function Events({ run }: { run: Run }) {
  const [most, setMost] = useState(PAGE);
  const events = run.events.value;
  if (!events.length) return null;
  return (
    <section class="card events" aria-label="Events">
      <h2>{count(events.length, "event")} from plugins</h2>
      <ol>
        {events.slice(0, most).map(({ plugin, pos, data }, index) => (
          <li key={index}>
            <span class="hint">{pos ? `Token ${pos}` : "At the start"}</span>
            <b>{plugin}</b>
            <code>{JSON.stringify(data)}</code>
          </li>
        ))}
      </ol>
      {events.length > most && (
        <footer>
          <button type="button" class="quiet" onClick={() => setMost(most * 2)}>
            Show more events
          </button>
        </footer>
      )}
    </section>
  );
}
