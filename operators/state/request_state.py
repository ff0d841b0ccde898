"""Whether the service has taken the question. It decides whether sending it again could ask it twice."""

from enum import Enum, auto


class RequestState(Enum):
    UNSENT = auto()  # or surely not taken so far
    SENT = auto()
    IN_DOUBT = auto()  # it may have been taken
    TAKEN = auto()
    ASKING_AGAIN = auto()  # its answer is lost, and the next request is the question again
    NEVER_TAKEN = auto()

    def after(self, event: "RequestEvent") -> "RequestState":
        return _TRANSITIONS[event].get(self, self)

    @property
    def taken(self) -> bool | None:
        """As stores note it. Until the stream has stopped, a request may go out at any moment, so none is False."""
        return _TAKEN.get(self)


class RequestEvent(Enum):
    SEND = auto()
    REFUSED = auto()  # surely not taken
    LOST = auto()  # any other failure
    ACCEPTED = auto()
    ASK_AGAIN = auto()
    STOP = auto()


_S, _E = RequestState, RequestEvent
# An event leaves the states that it does not list as they are.
_TRANSITIONS: dict[RequestEvent, dict[RequestState, RequestState]] = {
    _E.SEND: {_S.UNSENT: _S.SENT},
    _E.REFUSED: {_S.SENT: _S.UNSENT},
    _E.LOST: {_S.SENT: _S.IN_DOUBT},
    _E.ACCEPTED: dict.fromkeys([_S.UNSENT, _S.SENT, _S.IN_DOUBT, _S.ASKING_AGAIN], _S.TAKEN),
    _E.ASK_AGAIN: dict.fromkeys([_S.IN_DOUBT, _S.TAKEN], _S.ASKING_AGAIN),
    _E.STOP: {_S.UNSENT: _S.NEVER_TAKEN, _S.SENT: _S.IN_DOUBT},
}
_TAKEN = {_S.TAKEN: True, _S.ASKING_AGAIN: True, _S.NEVER_TAKEN: False}
