import { catalogue, catalogueProblem, loadCatalogue } from "../api/catalogue.ts";
import { keyIsWanted } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { GenerateView } from "../generate/GenerateView.tsx";
import { PlaygroundView } from "../playground/PlaygroundView.tsx";
import { ScoreView } from "../score/ScoreView.tsx";
import { linkIsBroken } from "../settings/link.ts";
import { VIEWS, view } from "../settings/store.ts";
import { ForgetKeyButton } from "./ForgetKeyButton.tsx";
import { KeyForm } from "./KeyForm.tsx";
import { ThemeButton } from "./ThemeButton.tsx";
import { Undo } from "./Undo.tsx";

const PAGES = {
  generate: { title: "Generate", Page: GenerateView },
  score: { title: "Score", Page: ScoreView },
  playground: { title: "Playground", Page: PlaygroundView },
};

const BROKEN_LINK = new Problem(
  "This link is damaged or cut short, so its settings weren't loaded.",
);

export function App() {
  return (
    <>
      <header class="masthead">
        <h1>
          <img src="page/icon.svg" alt="" width="26" height="26" /> logitbox
        </h1>
        <nav aria-label="Views">
          {VIEWS.map((name) => (
            <a key={name} href={`#${name}`} aria-current={name === view.value ? "page" : undefined}>
              {PAGES[name].title}
            </a>
          ))}
        </nav>
        <div class="tools">
          {!keyIsWanted.value && <Undo />}
          <ForgetKeyButton />
          <ThemeButton />
        </div>
      </header>
      <main tabIndex={-1}>
        {linkIsBroken.value && <ProblemNote problem={BROKEN_LINK} />}
        <Content />
      </main>
    </>
  );
}

function Content() {
  const { Page } = PAGES[view.value];
  if (keyIsWanted.value) return <KeyForm />;
  if (catalogue.value) return <Page />;
  if (!catalogueProblem.value) return null;
  return (
    <div class="card gate">
      <ProblemNote problem={catalogueProblem.value} />
      <button type="button" onClick={loadCatalogue}>
        Try again
      </button>
    </div>
  );
}
