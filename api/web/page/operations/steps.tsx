import type { JSX } from 'preact';
import type { Step } from '../../../../model/operations/steps';
import { addressOfOperation } from '../data/addresses';
import { Icon, type IconName } from '../kit/icon';
import { Card } from '../kit/layout';
import { Prose } from '../kit/prose';

const ICONS: Record<Step['state'], IconName> = {
  running: 'busy',
  done: 'good',
  failed: 'bad',
  skipped: 'skipped',
  deferred: 'waiting',
  info: 'info',
};

export function Steps({ of, label = 'Steps' }: { of: Step[]; label?: string }): JSX.Element {
  return (
    <ol class="steps" aria-label={label}>
      {of.map(({ label: text, state, note, waitingOn }, index) => (
        <li key={index} class={state}>
          <Icon of={waitingOn ? 'waiting' : ICONS[state]} />
          <div>
            <span class="unseen">{state}: </span>
            <Prose of={text} />
            {/* That note tells a terminal's user which command to type. Here there is a button. */}
            {note && waitingOn?.kind !== 'approval' && (
              <small>
                <Prose of={note} />
              </small>
            )}
            {waitingOn?.operation && (
              <small>
                <a href={addressOfOperation({ id: waitingOn.operation })}>See what it waits for</a>
              </small>
            )}
          </div>
        </li>
      ))}
    </ol>
  );
}

/** An upgrade announces each wave with a line of its own, and the steps after that line are the wave's. */
export function Waves({ of }: { of: Step[] }): JSX.Element {
  const waves = [{ title: 'Preparation', steps: [] as Step[] }];
  for (const step of of) {
    if (step.state === 'info') waves.push({ title: step.label, steps: [] });
    else waves.at(-1)?.steps.push(step);
  }
  return (
    <>
      {waves.map(({ title, steps }, index) => {
        const done = steps.filter(({ state }) => state === 'done').length;
        return (
          steps.length > 0 && (
            <Card
              key={index}
              title={title}
              aside={
                index > 0 && (
                  <span class="progress">
                    <progress value={done} max={steps.length} aria-label={title} /> {done} of {steps.length}
                  </span>
                )
              }
            >
              <Steps of={steps} label={title} />
            </Card>
          )
        );
      })}
    </>
  );
}
