import { SaxesParser } from 'saxes';

export interface XmlElement {
  /** Without its namespace prefix. */
  name: string;
  attributes: Partial<Record<string, string>>;
  text: string;
  children: XmlElement[];
}

/** Yields each element of one name as it closes, so a document of any size passes in little memory. */
export async function* elementsIn(
  source: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  wanted: string,
): AsyncGenerator<XmlElement> {
  const parser = new SaxesParser();
  const decoder = new TextDecoder();
  const open: XmlElement[] = [];
  const closed: XmlElement[] = [];
  parser.on('opentag', ({ name: qualified, attributes }) => {
    const name = qualified.slice(qualified.indexOf(':') + 1);
    if (open.length === 0 && name !== wanted) return;
    const element = { name, attributes, text: '', children: [] };
    open.at(-1)?.children.push(element);
    open.push(element);
  });
  for (const event of ['text', 'cdata'] as const) {
    parser.on(event, (text) => {
      const element = open.at(-1);
      if (element) element.text += text;
    });
  }
  parser.on('closetag', () => {
    const element = open.pop();
    if (element && open.length === 0) closed.push(element);
  });

  for await (const chunk of source) {
    parser.write(decoder.decode(chunk, { stream: true }));
    yield* closed.splice(0);
  }
  parser.close();
}

export function childOf(parent: XmlElement | undefined, ...names: string[]): XmlElement | undefined {
  return names.reduce((element, name) => element?.children.find((child) => child.name === name), parent);
}

export function escapeXml(text: string): string {
  return text.replace(/[<>&\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}
