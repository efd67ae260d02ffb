/** What `import … from 'beachhead'` gives. Nothing here may load the server. */
export { BeachheadError, type ErrorCode } from '../model/errors';
export type { AnswerOf, RequestOf, ResultOf, RoutedType as OperationType } from '../model/operations/table';
export type {
  ListedProxy,
  NodeStatus,
  NodeView,
  OperationDetail,
  OperationView,
  ProxyDetail,
} from '../model/views';
export { Beachhead, type Started } from './beachhead';
export type { Connection } from './connection';
export { OperationFailed, type Following, type OperationHandle } from './handle';
