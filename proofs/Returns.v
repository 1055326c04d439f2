(** What an agent earns, and what it means to bound that. *)

From AbselVerify Require Export Markov.

Section Returns.
Context {X A : Type} `{Key A} (M : mdp X A) (discount : Qc).

(** An agent may use every earlier state, action and reward, and may randomise. *)
Definition agent := list (X * A * Qc) -> X -> law A.

Definition backup (d : law (outcome X)) (later : Qc -> X -> Qc) :=
  E d (fun o => fst o + match snd o with Some x => discount * later (fst o) x | None => 0 end).

(** The expected discounted reward of the next [n] steps. *)
Fixpoint earned (pi : agent) (n : nat) past x : Qc :=
  match n with
  | O => 0
  | S n => E (pi past x) (fun a => backup (step M x a) (fun r => earned pi n ((x, a, r) :: past)))
  end.

(** In those steps, it draws its actions from a probability law over the available ones. *)
Fixpoint legal (pi : agent) (n : nat) past x : Prop :=
  match n with
  | O => True
  | S n => is_law (pi past x) /\ forall a, possible (pi past x) a -> on_offer M x a = true /\
      forall r x', possible (step M x a) (r, Some x') -> legal pi n ((x, a, r) :: past) x'
  end.

Definition return_of pi n := E (start M) (earned pi n []).
Definition lawful pi n := forall x, possible (start M) x -> legal pi n [] x.

(** Under a horizon, a claim is about that many steps. Without one, it is about every number of
    steps from some point on, and so about the limit too. *)
Definition in_the_end (horizon : option nat) (claim : nat -> Prop) :=
  match horizon with
  | Some n => claim n
  | None => exists first, forall n, (first <= n)%nat -> claim n
  end.

Definition optimum_at_most horizon high :=
  in_the_end horizon (fun n => forall pi, lawful pi n -> return_of pi n <= high).

Definition earns_at_least horizon pi low :=
  in_the_end horizon (fun n => lawful pi n /\ low <= return_of pi n).

Definition magnitude (q : Qc) := if Qclt_le_dec q 0 then - q else q.

Definition clock (horizon : option nat) (t : nat) := match horizon with Some _ => t | None => O end.

(** The agent that reads only the abstract state and, under a horizon, the time. *)
Definition memoryless {Y} (view : X -> Y) horizon (policy : nat -> Y -> law A) : agent :=
  fun past x => policy (clock horizon (length past)) (view x).

(** A limit on a loss: an amount, or a share of the size of what the better agent earns. *)
Inductive limit := Amount (q : Qc) | Share (q : Qc).

Definition allowed (most : limit) (best : Qc) :=
  match most with Amount q => q | Share q => q * magnitude best end.

(** No agent beats [pi] by more than the limit. *)
Definition close_to_best horizon pi (most : limit) :=
  in_the_end horizon (fun n => lawful pi n /\ forall rival, lawful rival n ->
    return_of rival n - return_of pi n <= allowed most (return_of rival n)).

Context {Y : Type} (horizon : option nat) (view : X -> Y).

(** Any agent that sees only the abstraction. It recalls every abstract state and action, the latest
    first, and may randomise. It sees a reward only if the abstraction shows it. *)
Definition recalled (past : list (X * A * Qc)) := map (fun '(x, a, _) => (view x, a)) past.
Definition with_memory (policy : list (Y * A) -> Y -> law A) : agent :=
  fun past x => policy (recalled past) (view x).

Definition memory_at_most high := in_the_end horizon (fun n =>
  forall policy, lawful (with_memory policy) n -> return_of (with_memory policy) n <= high).

(** The three kinds of advice: keep, add_memory and add_feature. *)
Definition loses_at_most most :=
  exists policy, close_to_best horizon (memoryless view horizon policy) most.

Definition with_memory_loses_at_most most :=
  exists policy, close_to_best horizon (with_memory policy) most.

Definition with_memory_loses_more_than most := exists best, in_the_end horizon (fun n =>
  lawful best n /\ forall policy, lawful (with_memory policy) n ->
    allowed most (return_of best n) < return_of best n - return_of (with_memory policy) n).
End Returns.
