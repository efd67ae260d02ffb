import { runSaltBroker } from '../../proxy/salt-broker';
import { runService } from './service';

runService(runSaltBroker);
