/** Parses YAML at a cost that is linear in its size, and stops as soon as it is past a limit. */
import {
  Composer,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  Parser,
  YAMLParseError,
  type CST,
  type Document,
  type DocumentOptions,
  type Node,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';
import { invalid } from '../../model/errors';
import { MAX_BYTES, MAX_YAML_DEPTH, type YamlLimits } from '../../model/limits';
import { formatBytes, quoted } from '../../model/values/text';

/** What a node amounts to with its aliases written out. */
interface Extent {
  values: number;
  characters: number;
  depth: number;
}

const TOO_DEEP = `is nested more than ${MAX_YAML_DEPTH} levels deep`;

export class BoundedYaml {
  private readonly lines = new LineCounter();
  private readonly tokens: CST.Token[] = [];

  /** `name` is the file's, for errors. */
  constructor(
    private readonly text: string,
    private readonly name: string,
    private readonly limits: YamlLimits,
  ) {
    this.lines.addNewLine(0);
    const parser = new Parser(this.lines.addNewLine);
    let count = 0;
    for (const lexeme of new Lexer().lex(text)) {
      if (++count > limits.tokens) this.refuse(parser.offset, `is past the limit of ${limits.tokens} tokens`);
      if (lexeme.length > MAX_BYTES.textValue)
        this.refuse(parser.offset, `has a value of more than ${formatBytes(MAX_BYTES.textValue)}`);
      for (const token of parser.next(lexeme)) this.tokens.push(token);
      // The stack also has the document and the scalar that is being read, and a collection may end in a spare item.
      if (parser.stack.length > MAX_YAML_DEPTH + 2) this.refuse(parser.offset, TOO_DEEP);
      const open = parser.stack.at(-1);
      if (open && 'items' in open && open.items.length > limits.items + 1)
        this.refuse(
          open.offset,
          `begins a list or a mapping that is past the limit of ${limits.items} entries`,
        );
    }
    this.tokens.push(...parser.end());
  }

  /** At least one document. Each alias in it has been replaced by the node that it names. */
  documents(options: DocumentOptions & SchemaOptions): Document.Parsed[] {
    // The library's own check for duplicate keys compares every key with every other.
    const composer = new Composer({ ...options, logLevel: 'error', uniqueKeys: false });
    const documents = [...composer.compose(this.tokens, true, this.text.length)];
    const total = { values: 0, characters: 0 };
    for (const document of documents) this.resolveAliases(document, total);
    return documents;
  }

  /** Like `documents`, for a file that must have only one. */
  document(options: DocumentOptions & SchemaOptions): Document.Parsed {
    const [first, second] = this.documents(options) as [Document.Parsed, Document.Parsed?];
    if (second) first.errors.push(errorAt(second, 'MULTIPLE_DOCS', 'A second document begins'));
    return first;
  }

  lineAt(offset: number): number {
    return this.lines.linePos(offset).line || 1;
  }

  /** It quotes no line of the file, which may hold a key. */
  describe({ message, pos: [offset] }: YAMLError): string {
    const { line, col } = this.lines.linePos(offset);
    return `${message.replace(/:?\n[^]*/, '').slice(0, 200)} at line ${line}, column ${col}`;
  }

  /** The library would search the whole document for each alias's anchor. This takes one pass for all of them. */
  private resolveAliases(document: Document.Parsed, total: Omit<Extent, 'depth'>): void {
    /** An anchor has no extent while its own contents are being read. */
    const anchors = new Map<string, { node: Node; extent?: Extent }>();
    let deepest = 0;

    const add = (at: Node, { values, characters, depth }: Extent, level: number): void => {
      total.values += values;
      total.characters += characters;
      deepest = Math.max(deepest, level + depth);
      const offset = at.range?.[0] ?? 0;
      if (deepest > MAX_YAML_DEPTH) this.refuse(offset, TOO_DEEP);
      if (total.values > this.limits.values || total.characters > this.limits.characters)
        this.refuse(
          offset,
          `is past the limit of ${this.limits.values} values and ${formatBytes(this.limits.characters)}, with aliases written out`,
        );
    };

    const resolved = (node: unknown, level: number): unknown => {
      if (isPair(node)) {
        node.key = resolved(node.key, level);
        node.value = resolved(node.value, level);
      }
      if (!isNode(node)) return node;
      if (isAlias(node)) {
        const named = anchors.get(node.source);
        if (named?.extent) add(node, named.extent, level);
        else {
          const fault = named ? 'is inside its own anchor' : 'names no anchor above it';
          document.errors.push(errorAt(node, 'BAD_ALIAS', `The alias ${quoted(node.source)} ${fault}`));
        }
        return named?.extent ? named.node : null;
      }

      const before = { ...total, deepest };
      const anchor: { node: Node; extent?: Extent } = { node };
      if (node.anchor !== undefined) anchors.set(node.anchor, anchor);
      deepest = level;
      add(node, { values: 1, characters: isScalar(node) ? (node.source?.length ?? 0) : 0, depth: 0 }, level);
      if (isCollection(node)) node.items = node.items.map((item) => resolved(item, level + 1));
      if (isMap(node)) document.errors.push(...duplicatesAmong(node.items.map(({ key }) => key)));
      anchor.extent = {
        values: total.values - before.values,
        characters: total.characters - before.characters,
        depth: deepest - level,
      };
      deepest = Math.max(deepest, before.deepest);
      return node;
    };

    document.contents = resolved(document.contents, 0) as Document.Parsed['contents'];
  }

  private refuse(offset: number, fault: string): never {
    throw invalid(`${this.name}: line ${this.lineAt(offset)} ${fault}`);
  }
}

function duplicatesAmong(keys: unknown[]): YAMLParseError[] {
  const seen = new Set<unknown>();
  return keys
    .filter((key) => isScalar(key))
    .filter(({ value }) => seen.size === seen.add(value).size)
    .map((key) => errorAt(key, 'DUPLICATE_KEY', 'Map keys must be unique'));
}

function errorAt(
  { range }: Pick<Node, 'range'>,
  code: YAMLParseError['code'],
  message: string,
): YAMLParseError {
  return new YAMLParseError([range?.[0] ?? 0, range?.[1] ?? 0], code, message);
}
