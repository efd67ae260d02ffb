import { BeachheadError, invalid } from '../model/errors';
import { callOf, type Method } from '../model/operations/routes';
import {
  OPERATIONS,
  type AnswerOf,
  type RequestOf,
  type ResultOf,
  type RoutedType,
} from '../model/operations/table';
import type { OperationLink } from '../model/views';
import { callApi } from './api';
import { baseOf, type Connection } from './connection';
import { OperationHandle, type Following } from './handle';

/** A started operation. `answer` is what its route said, such as the line of a join. */
export type Started<Type extends RoutedType> = OperationHandle<ResultOf<Type>> & { answer: AnswerOf<Type> };

/** A client of one fleet. It holds no connection open, so there is nothing to close. */
export class Beachhead {
  private readonly server: () => Connection | undefined;

  /** Like `connect`, but nothing is sent until the first call. */
  constructor(connection?: Connection) {
    const checked = connection && check(connection);
    // In a function, so that logging the client does not print the token.
    this.server = () => checked;
  }

  /** Finds the server as the CLI does, unless it is given. Fails unless that answers and takes the token. */
  static async connect(connection?: Connection): Promise<Beachhead> {
    const beachhead = new Beachhead(connection);
    if (await beachhead.request('GET', '/session')) return beachhead;
    throw new BeachheadError('Unauthorized', 'The API token is wrong, has expired or has been revoked.');
  }

  /** Starts an operation. It goes on by itself, whatever becomes of this process. */
  async start<Type extends RoutedType>(type: Type, input: RequestOf<Type>): Promise<Started<Type>> {
    const route = Object.hasOwn(OPERATIONS, type) ? OPERATIONS[type].route : undefined;
    if (route === undefined)
      throw invalid(`type: the API starts no operation called ${JSON.stringify(type)}`);
    const { method, path, body } = callOf(route, input);
    const answer = await this.request<AnswerOf<Type>>(method, path, body);
    const { operation, warnings } = answer as { operation?: OperationLink; warnings?: string[] };
    // Only a fleet file with nothing to change starts no operation.
    const subject = operation?.id ?? { result: { entries: [], warnings } };
    return Object.assign(new OperationHandle<ResultOf<Type>>(this, subject), { answer });
  }

  /** Starts an operation, and waits for its result. */
  async execute<Type extends RoutedType>(
    type: Type,
    input: RequestOf<Type>,
    following?: Following,
  ): Promise<ResultOf<Type>> {
    return (await this.start(type, input)).result(following);
  }

  /** The handle of an operation that was started earlier. Name its type for a typed result. */
  operation<Type extends RoutedType>(id: string): OperationHandle<ResultOf<Type>> {
    return new OperationHandle(this, id);
  }

  /** Calls any route that takes and gives JSON. `path` is under `/api/v1`, such as `/nodes`. */
  request<Answer = unknown>(method: Method, path: string, body?: object): Promise<Answer> {
    return callApi(method, path, body, this.server());
  }
}

function check({ url = '', token = '', ca }: Partial<Connection>): Connection {
  if (!/^https?:\/\/./.test(url)) throw invalid('url: must start with https:// or http://');
  if (!token.trim()) throw invalid('token: is required');
  return { url: baseOf(url), token: token.trim(), ca };
}
