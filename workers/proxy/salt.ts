import type { SaltSettings } from '../../proxy/configuration';
import { SaltBroker } from '../../proxy/salt/broker';
import { runService } from './service';

runService((settings: SaltSettings, log, stop) => new SaltBroker(settings, log).run(stop));
