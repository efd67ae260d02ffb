import type { JSX } from 'preact';
import { useId } from 'preact/hooks';
import type { SystemsPage } from '../../../../model/fleet/systems';
import { withQuery } from '../data/addresses';
import { ONCE, useLive } from '../data/live';
import { Icon } from '../kit/icon';
import { Prose } from '../kit/prose';
import { isFiles, type Field, type Value } from './fields';

interface ControlProps {
  field: Field;
  value: Value;
  /** What it held at first. */
  initial?: Value;
  faults: string[];
  onChange: (value: Value) => void;
}

/** What ties an input to its label, its hint and its faults. */
interface Described {
  id: string;
  name: string;
  'aria-invalid': boolean;
  'aria-describedby': string;
}

type InputProps = ControlProps & { described: Described };

export function Control(props: ControlProps): JSX.Element {
  const { field, value, faults } = props;
  const id = useId();
  const described = {
    id,
    name: field.name,
    'aria-invalid': faults.length > 0,
    'aria-describedby': `${id}-about`,
  };
  const hint = (typeof value === 'string' && field.choices?.[value]?.hint) || field.hint;
  const about = (
    <div id={`${id}-about`} class="about">
      {faults.map((fault) => (
        <p key={fault} class="fault" role="alert">
          <Prose of={fault} />
        </p>
      ))}
      {hint && (
        <small>
          <Prose of={hint} />
        </small>
      )}
    </div>
  );
  if (field.kind === 'choice')
    return (
      <fieldset class="field">
        <legend>{field.label}</legend>
        <Choices {...props} described={described} />
        {about}
      </fieldset>
    );
  const Input = isFiles(field)
    ? Files
    : field.kind === 'checkbox'
      ? Checkbox
      : field.kind === 'switch'
        ? Switch
        : Text;
  return (
    <div class={field.kind === 'checkbox' ? 'field checkbox' : 'field'}>
      <label for={id}>{field.label}</label>
      <Input {...props} described={described} />
      {about}
    </div>
  );
}

function Text({ field, value, onChange, described }: InputProps): JSX.Element {
  const { suggests: kind, placeholder, required } = field;
  const text = typeof value === 'string' ? value : '';
  const path = kind && withQuery('/systems', { kind, search: text.slice(0, 100), limit: '20' });
  const suggestions = useLive<SystemsPage>(path, ONCE).value?.systems;
  const list = `${described.id}-list`;
  const type: JSX.IntrinsicElements['input'] =
    field.kind === 'password' ? { type: 'password' } : { type: 'text', list: kind && list };
  return (
    <>
      <input
        {...described}
        {...type}
        value={text}
        placeholder={placeholder}
        aria-required={required}
        autocapitalize="none"
        autocomplete="off"
        spellcheck={false}
        onInput={({ currentTarget }) => {
          onChange(currentTarget.value);
        }}
      />
      {kind && (
        <datalist id={list}>
          {suggestions?.map(({ name }) => (
            <option key={name} value={name} />
          ))}
        </datalist>
      )}
    </>
  );
}

function Checkbox({ value, onChange, described }: InputProps): JSX.Element {
  return (
    <input
      {...described}
      type="checkbox"
      checked={value === 'true'}
      onChange={({ currentTarget }) => {
        onChange(currentTarget.checked ? 'true' : '');
      }}
    />
  );
}

/** A setting that has a value already cannot go back to being chosen by the server. */
function Switch({ value, initial, onChange, described }: InputProps): JSX.Element {
  return (
    <select
      {...described}
      value={value as string}
      onChange={({ currentTarget }) => {
        onChange(currentTarget.value);
      }}
    >
      {!initial && <option value="">Automatic</option>}
      <option value="true">On</option>
      <option value="false">Off</option>
    </select>
  );
}

function Choices({ field, value, onChange, described }: InputProps): JSX.Element {
  return (
    <div class="choices">
      {Object.entries(field.choices ?? {}).map(([choice, { label }]) => (
        <label key={choice}>
          <input
            {...described}
            id={undefined}
            type="radio"
            checked={value === choice}
            onChange={() => {
              onChange(choice);
            }}
          />
          {label}
        </label>
      ))}
    </div>
  );
}

/** The draft holds the files, since a browser's own control forgets them when it leaves the screen. */
function Files({ field, value, onChange, described }: InputProps): JSX.Element {
  const files = typeof value === 'string' ? [] : value;
  const multiple = field.kind === 'files';
  return (
    <div class="chosen">
      <span class="button">
        Choose {multiple ? 'files' : 'a file'}
        <input
          {...described}
          type="file"
          multiple={multiple}
          onChange={({ currentTarget }) => {
            const chosen = Array.from(currentTarget.files ?? []);
            if (chosen.length > 0) onChange(multiple ? [...files, ...chosen] : chosen);
            currentTarget.value = '';
          }}
        />
      </span>
      {files.map((file, index) => (
        <button
          key={index}
          type="button"
          aria-label={`Take ${file.name} away`}
          onClick={() => {
            onChange(files.filter((each) => each !== file));
          }}
        >
          {file.name} <Icon of="close" />
        </button>
      ))}
    </div>
  );
}
