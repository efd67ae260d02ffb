import type { AnswerOf, FormOf, RequestOf, RoutedType } from '../model/operations/table';
import { Beachhead } from './beachhead';

/** Fields as the user typed them. The server validates their values. */
export type Given<Type extends RoutedType> = Partial<Record<keyof FormOf<Type>, unknown>>;

export async function startOperation<Type extends RoutedType>(
  type: Type,
  given: Given<Type>,
): Promise<AnswerOf<Type>> {
  return (await new Beachhead().start(type, given as RequestOf<Type>)).answer;
}
