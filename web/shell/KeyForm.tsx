import { useEffect, useRef, useState } from "preact/hooks";
import { catalogueProblem, loadCatalogue } from "../api/catalogue.ts";
import { key, keyIsWanted } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import { Field } from "../forms/Field.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { GENERAL, type PlacedProblem } from "../forms/places.ts";

export function KeyForm() {
  const [draft, setDraft] = useState("");
  const [problem, setProblem] = useState<PlacedProblem>();
  /** The key that worked until now, if any did. */
  const [revoked] = useState(key.peek());
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);

  const refuse = (message: string) => setProblem({ place: "key", problem: new Problem(message) });
  const submit = async () => {
    // A header can carry nothing else.
    if (!/^[ -~]+$/.test(draft.trim())) return refuse("A key is one line of ASCII text.");
    key.value = draft.trim();
    await loadCatalogue();
    // This form goes, and would take the focus with it.
    if (!keyIsWanted.value) return document.querySelector("main")?.focus({ preventScroll: true });
    key.value = revoked;
    const cause = catalogueProblem.value;
    if (cause && !cause.refusesKey) setProblem({ place: GENERAL, problem: cause });
    else refuse("The server didn't accept this key.");
  };
  return (
    <Form class="card gate" problem={problem} onSubmit={submit}>
      <h2>{revoked ? "The server no longer accepts your key" : "This server needs a key"}</h2>
      {revoked && (
        <p>It may have been revoked or replaced. Enter a new one to go on with your work.</p>
      )}
      <Field
        label="API key"
        place="key"
        hint="It stays in this tab, and goes into no link or copied command."
      >
        {(control) => (
          <input
            {...control}
            ref={input}
            type="password"
            autocomplete="off"
            value={draft}
            onInput={(event) => setDraft(event.currentTarget.value)}
          />
        )}
      </Field>
      <GeneralProblem />
      <button type="submit" class="primary">
        Use this key
      </button>
    </Form>
  );
}
