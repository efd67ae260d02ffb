import { DefaultPayloadConverter, type Payload } from '@temporalio/common';

/**
 * The default converter throws on a payload that is not JSON, which stalls the workflow for ever, so that it cannot
 * even be cancelled. This converter reads such a payload as null, which input validation then refuses.
 */
class ForgivingPayloadConverter extends DefaultPayloadConverter {
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- the SDK's signature
  override fromPayload<Value>(payload: Payload): Value {
    try {
      return super.fromPayload<Value>(payload);
    } catch {
      return null as Value;
    }
  }
}

export const payloadConverter = new ForgivingPayloadConverter();
