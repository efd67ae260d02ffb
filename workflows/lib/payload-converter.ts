import { DefaultPayloadConverter, type Payload } from '@temporalio/common';

/**
 * The default converter throws on a payload that is not JSON, which stalls its workflow for ever, beyond
 * even cancellation. This one reads it as null, which whoever parses it refuses in the usual way.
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
